import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdcm_edge.media.crop import Box
from mdcm_edge.model.card import Thresholds
from mdcm_edge.model.labels import Label
from mdcm_edge.results.pooling import sightings
from mdcm_edge.results.record import Subject
from mdcm_edge.results.rules import Rules

LABELS = {
    "marsh tit": Label("marsh tit", "bird", "Marsh Tit", "Poecile palustris"),
    "willow tit": Label("willow tit", "bird", "Willow Tit", "Poecile montanus"),
    "woodpecker": Label("woodpecker", "bird"),
    "jay": Label("jay", "bird"),
}
RULES = Rules(Thresholds(identified=0.7), LABELS)


def seen(at=0.1, known=1.0, kind=None, **chances):
    top = sorted(((name.replace("_", " "), chance) for name, chance in chances.items()), key=lambda guess: -guess[1])
    return Subject(Box(at, 0.4, 0.1, 0.1), 0.9, top, known, kind)


def pooled(*frames, rules=RULES):
    found = sightings([(f"{number}.jpg", frame) for number, frame in enumerate(frames)], rules)
    return [(each.species or each.taxon or each.status, each.count, each.frames) for each in found]


TIT = seen(marsh_tit=0.9, willow_tit=0.1)


def test_a_bird_torn_within_a_genus_is_reported_as_the_genus():
    bird = RULES.bird(seen(marsh_tit=0.5, willow_tit=0.45, jay=0.05))
    assert (bird.status, bird.species, bird.taxon, bird.rank) == ("unknown", None, "Poecile", "genus")
    assert RULES.bird(seen(marsh_tit=0.5, jay=0.45)).taxon is None
    assert RULES.bird(seen(woodpecker=0.5, jay=0.45)).rank is None
    assert RULES.bird(seen(marsh_tit=0.5, willow_tit=0.45, known=0.2)).taxon is None
    assert (RULES.bird(TIT).taxon, RULES.bird(TIT).common_name) == ("Poecile palustris", "Marsh Tit")


def test_a_stranger_is_unknown_however_the_softmax_falls():
    bird = RULES.bird(seen(jay=1.0, known=0.1))
    assert (bird.status, bird.confidence, bird.top) == ("unknown", 0.1, [("jay", 0.1)])


def test_an_identified_bird_is_the_main_subject():
    assert [bird.species for bird in RULES.birds([seen(jay=1.0, known=0.1), TIT])] == ["marsh tit", None]


def test_one_mistaken_or_poor_frame_is_outvoted():
    mistaken, poor = seen(willow_tit=0.85, marsh_tit=0.15), seen(jay=0.4, marsh_tit=0.3, known=0.4)
    assert pooled([TIT], [mistaken], [TIT], [poor], [TIT]) == [("marsh tit", 1, 5)]


def test_three_frames_of_a_lookalike_on_the_same_perch_are_not_outvoted():
    lookalike = [seen(willow_tit=0.85, marsh_tit=0.15)]
    assert pooled(*[[TIT]] * 20, *[lookalike] * 3) == [("marsh tit", 1, 20), ("willow tit", 1, 3)]


@pytest.mark.parametrize(
    ("visitor", "name"), [(seen(woodpecker=1.0), "woodpecker"), (seen(jay=0.6, marsh_tit=0.2, known=0.01), "unknown")]
)
def test_one_frame_of_something_else_on_the_same_perch_is_reported(visitor, name):
    assert pooled([TIT], [visitor], [TIT]) == [("marsh tit", 1, 2), (name, 1, 1)]


def test_each_unknown_is_reported_once_though_its_guesses_wander():
    owl = [seen(jay=0.9, known=0.01), seen(woodpecker=0.9, known=0.02), seen(jay=0.9, known=0.01)]
    fox = seen(at=0.8, willow_tit=0.9, known=0.01)
    assert pooled([owl[0]], [owl[1], fox], [owl[2]]) == [("unknown", 1, 3), ("unknown", 1, 1)]


def test_the_count_is_the_most_in_one_frame_and_the_best_frame_is_the_surest():
    flock = [seen(at=at, marsh_tit=0.8) for at in (0.1, 0.4, 0.7)]
    (tits,) = sightings([("a", flock[:2]), ("b", flock), ("c", [seen(marsh_tit=0.99)])], RULES)
    assert (tits.count, tits.frames, tits.file) == (3, 3, "c")


def test_a_steady_doubt_never_becomes_a_name():
    assert pooled(*[[seen(jay=0.6, woodpecker=0.1)]] * 50) == [("unknown", 1, 50)]


subjects = st.builds(
    lambda name, chance, at, known: seen(at, known, **{name: chance}),
    st.sampled_from(list(LABELS)),
    st.floats(0.1, 1),
    st.floats(0, 0.9),
    st.floats(0, 1),
)


@given(st.lists(st.lists(subjects, max_size=3), max_size=12))
def test_pooling_loses_no_bird_and_names_none_that_no_frame_named(frames):
    found = sightings([(str(number), frame) for number, frame in enumerate(frames)], RULES)
    named = {RULES.bird(subject).species for frame in frames for subject in frame}
    assert sum(each.count for each in found) >= max(map(len, frames), default=0)
    assert all(each.count <= max(map(len, frames)) for each in found)
    assert {each.species for each in found} - {None} <= named
    species = [each.species for each in found if each.species]
    assert len(species) == len(set(species))
