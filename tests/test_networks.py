import copy
import io

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mdcm_edge.media.crop import WHOLE_PICTURE
from mdcm_edge.progress import untracked
from mdcm_edge.training import loop
from mdcm_edge.training.confidence import confidences, fit_calibration, fit_temperature, fit_thresholds
from mdcm_edge.training.data.layouts import read_dataset
from mdcm_edge.training.data.survey import survey
from mdcm_edge.training.features import VIEWS_PER_PHOTO, Features, cached_features
from mdcm_edge.training.fitting import fit_head
from mdcm_edge.training.models.backbone import StagedViT
from mdcm_edge.training.models.head import HEAD_WIDTH, ClassAttention, MdcmHead
from mdcm_edge.training.models.mdcm import Encoder
from mdcm_edge.training.models.selection import choose_cells, merge_cells
from mdcm_edge.training.presets import PRESETS
from mdcm_edge.training.probe import fit_likeness, fit_probe


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normalised(*shape):
    return F.layer_norm(torch.randn(shape), shape[-1:])


def test_the_staged_backbone_computes_what_timm_does():
    backbone = StagedViT(PRESETS["tiny"], (112, 84), [1, 4]).eval()
    views = torch.randint(0, 256, (2, 84, 112, 3), dtype=torch.uint8)
    class_token, stages = backbone(views)

    attention = backbone.vit.blocks[-1].attn
    attention.fused_attn = False
    maps = []
    attention.attn_drop.register_forward_hook(lambda _, inputs, output: maps.append(output))
    pixels = (views / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    tokens = backbone.vit.forward_features(pixels.permute(0, 3, 1, 2))
    torch.testing.assert_close(class_token, tokens[:, 0], atol=1e-4, rtol=0)
    torch.testing.assert_close(backbone.vit.norm(stages[-1].patches), tokens[:, 1:], atol=1e-4, rtol=0)
    torch.testing.assert_close(stages[-1].class_attention, maps[0][:, :, 0, 1:].mean(1))


def test_pytorch_and_onnx_runtime_cache_the_same_features(birds, tmp_path, monkeypatch):
    encoder, photos = Encoder(PRESETS["tiny"]), survey(read_dataset(birds))[::7]
    rows = torch.randperm(len(photos) * VIEWS_PER_PHOTO)
    cached = []
    for worth_an_export in (1, 1000):
        monkeypatch.setattr("mdcm_edge.training.features.WORTH_AN_EXPORT", worth_an_export)
        with cached_features(encoder, photos, [WHOLE_PICTURE] * len(photos), 0, tmp_path, untracked) as features:
            class_tokens, selected = features.batch(rows)
        cached.append((class_tokens, selected.mean(1)))  # the order of a stage's tokens is of no account
    torch.testing.assert_close(cached[0][0], cached[1][0], atol=1e-3, rtol=0)
    assert (cached[0][1] - cached[1][1]).abs().amax(1).median() < 1e-2


def test_cells_are_means_of_two_by_two_squares():
    assert merge_cells(torch.arange(16.0).view(1, 16, 1), grid=4).flatten().tolist() == [2.5, 4.5, 10.5, 12.5]


@given(st.integers(0, 999), st.tuples(*[st.integers(1, 8)] * 4))
def test_early_stages_take_the_guides_cells_and_then_their_own_best(seed, kept):
    torch.manual_seed(seed)
    scores = [torch.randperm(16)[None] / 16 for _ in kept]
    ranked = [score[0].argsort(descending=True).tolist() for score in scores]
    guide = ranked[2][: kept[2]]
    for stage, cells in enumerate(choose_cells(scores, kept)):
        inherited = guide if stage < 2 else []
        own = [cell for cell in ranked[stage] if cell not in inherited][: kept[stage]]
        assert sorted(cells[0].tolist()) == sorted(inherited + own)


def test_class_attention_equals_ordinary_attention():
    attention = ClassAttention(2 * HEAD_WIDTH)
    torch.nn.init.normal_(attention.output.weight)
    tokens = torch.randn(3, 7, 2 * HEAD_WIDTH) * 5
    query = attention.query(tokens[:, 0]).view(3, 2, 1, HEAD_WIDTH)
    keys, values = tokens[:, None] @ attention.key.transpose(1, 2), tokens[:, None] @ attention.value
    expected = attention.output(F.scaled_dot_product_attention(query, keys, values).flatten(1))
    torch.testing.assert_close(attention(tokens), expected, atol=1e-4, rtol=1e-4)


def test_a_new_head_gives_the_probes_logits():
    class_tokens = normalised(30, 64)
    probe = fit_probe(class_tokens, torch.arange(30) % 3, classes=3, penalty=1e-3)
    head = MdcmHead(64, [3, 3, 2, 1], classes=3).eval()
    head.start_from_probe(*probe)
    torch.testing.assert_close(head(class_tokens, normalised(30, 9, 64)), probe(class_tokens), atol=1e-3, rtol=0)


def test_a_rare_species_is_not_drowned_by_a_common_one():
    labels = (torch.arange(2000) < 100).long()
    probe = fit_probe(torch.randn(2000, 4) + labels[:, None], labels, classes=2, penalty=1e-4)
    assert probe(torch.full((1, 4), 0.5)).softmax(1)[0, 1].item() == pytest.approx(0.5, abs=0.15)


def test_the_temperature_undoes_overconfidence():
    logits = torch.randn(5000, 6) * 2
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature(logits * 3, labels) == pytest.approx(3, rel=0.1)


def test_a_bird_far_from_every_species_gets_no_confidence_however_the_softmax_falls():
    means, labels = normalised(4, 64), torch.arange(90) % 3
    tokens = means[labels] + 0.5 * torch.randn(90, 64)
    probe = fit_probe(tokens[:45], labels[:45], classes=3, penalty=1e-4)
    likeness = fit_likeness(tokens[:45], labels[:45], torch.arange(45), classes=3)
    calibration = fit_calibration(probe(tokens[45:]), likeness(tokens[45:]), labels[45:])
    strangers = 0.7 * means[0] + means[3] + 0.5 * torch.randn(50, 64)
    assert (probe(strangers) / calibration.temperature).softmax(1)[:, 0].median() > 0.9
    assert confidences(probe(strangers), likeness(strangers), calibration).max() < 0.5
    assert confidences(probe(tokens), likeness(tokens), calibration).median() > 0.9


def test_the_threshold_is_the_lowest_that_is_precise_and_few_photos_raise_it():
    confidence = torch.linspace(0.5, 1, 5001)
    assert fit_thresholds(confidence, confidence > 0.8).identified == 0.8
    assert fit_thresholds(confidence, confidence > 0).identified == 0.7
    assert fit_thresholds(torch.ones(10), torch.ones(10, dtype=torch.bool)).identified == 0.9


def fitted(token_signal, epochs):
    """A head for two classes that the class token tells apart poorly, and the selected tokens as well as is asked."""
    labels = [photo % 2 for photo in range(200)]
    signs = torch.tensor(labels).repeat_interleave(VIEWS_PER_PHOTO)[:, None] * 2.0 - 1
    direction = normalised(32)
    class_tokens = F.layer_norm(torch.randn(len(signs), 32) + 0.15 * signs * direction, (32,))
    selected = torch.randn(len(signs), 4, 32) + token_signal * signs[:, None] * direction
    features = Features(class_tokens, io.BytesIO(selected.half().numpy().tobytes()), (4, 32))
    blank = MdcmHead(32, [1, 1, 1, 1], classes=2)
    untouched = copy.deepcopy(blank.state_dict())
    result = fit_head(blank, features, labels, [photo % 5 for photo in range(200)], epochs, untracked)
    torch.testing.assert_close(blank.state_dict(), untouched)  # or one fold would leak into the next
    return result


def test_the_head_learns_from_the_selected_tokens(monkeypatch):
    monkeypatch.setattr(loop, "LEARNING_RATE", 5e-3)
    result = fitted(token_signal=1, epochs=8)
    assert result.epochs == 8
    assert result.probe.top1 < 0.85 < 0.95 < result.validation.top1


def test_a_head_that_overfits_gives_way_to_the_probe(monkeypatch):
    monkeypatch.setattr(loop, "LEARNING_RATE", 2e-2)
    result = fitted(token_signal=0, epochs=15)
    assert (result.epochs, result.validation) == (0, result.probe)
    assert not result.head.gates.weight.any()
