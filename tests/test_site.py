import json
from pathlib import Path

import pytest

from helpers import bird_jpeg, csv_rows, exif, taken_at, write
from mdcm_edge import MdcmEdgeError
from mdcm_edge.model.labels import Label
from mdcm_edge.model.names import birds_not_listed, with_names
from mdcm_edge.results.site import Site
from mdcm_edge.results.station import Station

LABELS = [Label("017.Blue_Tit", "bird"), Label("Grünfink", "bird"), Label("wren", "bird"), Label("cat", "animal")]


def table(text, encoding="utf-8"):
    return write(Path("table.csv"), text.encode(encoding))


def station(**cells):
    rows = [["camera", *cells], ["pond", *(f'"{cell}"' for cell in cells.values())]]
    return Site.read(table("\n".join(map(",".join, rows)))).named("pond")


def test_a_site_file_as_a_german_spreadsheet_saves_it():
    text = "\ufeffOur cameras;;;\r\n;;;\r\nCamera;Lat (°N);LONGITUDE;Notes\r\n pond ;52,37;-4,5;wet\r\n;;;\r\n"
    assert Site.read(table(text)).named("pond") == Station("pond", 52.37, -4.5)


@pytest.mark.parametrize(
    ("cells", "taken"),
    [
        ({"zone": "europe/berlin"}, "2024-05-01T06:00:00+02:00"),
        ({"zone": "Europe/Berlin", "clock_correction": "-100d"}, "2024-01-22T06:00:00+01:00"),
        ({"zone": "UTC-3:30"}, "2024-05-01T06:00:00-03:30"),
        ({"zone": "5,75"}, "2024-05-01T06:00:00+05:45"),
        ({"zone": "NA"}, "2024-05-01T06:00:00"),
        ({"zone": "UTC"}, "2024-05-01T06:00:00+00:00"),
        ({"clock_correction": "+1d 2h 3min 4s"}, "2024-05-02T08:03:04"),
        ({"clock_correction": "-1:30"}, "2024-05-01T04:30:00"),
    ],
)
def test_zones_and_clock_corrections(cells, taken):
    assert station(**cells).true_time("2024-05-01T06:00:00") == taken


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"zone": "Berlin"}, "line 2: cannot use the zone 'Berlin'. Write a name such as"),
        ({"zone": "0.083"}, "cannot use the zone"),
        ({"zone": "+25"}, "cannot use the zone"),
        ({"clock_correction": "3"}, "such as -1h"),
        ({"clock_correction": "2 months"}, "such as -1h"),
        ({"latitude": "91", "longitude": "0"}, "from -90 to 90"),
        ({"latitude": "nan", "longitude": "0"}, "from -90 to 90"),
        ({"latitude": "52"}, "only one of latitude and longitude"),
        ({"ignore": "10 10 200 200"}, "as fractions"),
        ({"clock_corection": "1h"}, "Rename it clock_correction"),
    ],
)
def test_a_cell_that_cannot_be_used(cells, message):
    with pytest.raises(MdcmEdgeError, match=message):
        station(**cells)


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("camera\nWäldchen", "cp1252", "save it as 'CSV UTF-8'"),
        ("camera\npond", "utf-16", "save it as 'CSV UTF-8'"),
        ("pond,52,4", "utf-8", "Start it with the line: camera,"),
        ("camera,latitude,longitude\npond,52,37,4,89", "utf-8", "more cells than the header"),
        ("camera,zone\npond,+1\nPond,+2", "utf-8", "line 3 is about the same photos"),
        ('camera,zone\n"pond,+1\nwood,+2', "utf-8", "quotation marks"),
        ("camera,lat,Latitude\npond,1,2", "utf-8", "both mean latitude"),
        ("camera,zone\n", "utf-8", "lists no camera"),
    ],
)
def test_a_table_that_cannot_be_used(text, encoding, message):
    with pytest.raises(MdcmEdgeError, match=message):
        Site.read(table(text, encoding))


def test_a_photo_gets_the_line_of_its_serial_or_else_of_its_nearest_folder():
    site = Site.read(table("camera,folder,serial\nall,survey,\nnorth,survey\\N 1,\ncam1,,\nloaned,,HF2-17"))
    places = [("/survey/x/a.jpg", None), ("/survey/n 1/DCIM/a.jpg", "7"), ("/survey/cam1/a.jpg", None)]
    places += [("/survey/cam1/a.jpg", "HF2-17"), ("/survey/cam10/a.jpg", None)]
    assert [site.station_of(*place).camera for place in places] == ["all", "north", "cam1", "loaned", "all"]
    assert site.station_of("/elsewhere/cam1.jpg", None) is None


def test_the_site_file_reaches_the_records_and_stays_in_the_results(cli, model):
    write(Path("card/a/1.jpg"), bird_jpeg(number=1, exif=taken_at(0)))
    write(Path("card/b/1.jpg"), bird_jpeg(number=2, exif=taken_at(5)))
    write(Path("card/c/1.jpg"), bird_jpeg(number=3, exif=exif(BodySerialNumber="77")))
    write(Path("card/d/1.jpg"), bird_jpeg(number=4))
    assert len({record["visit"] for record in cli.records("card")}) == 4
    site = table(
        "camera,folder,serial,latitude,longitude,zone,clock_correction,ignore\n"
        "pond,a,,-33.9,18.4,+2,-1h,\npond,b,,-33.9,18.4,+2,-1h,\nhedge,,77,,,,,0 0 1 0.9"
    )
    assert "no line for the camera card/d" in cli("classify", "card", "--site", site).stderr
    first, second, ignored, _ = csv_rows(cli("export", "--to", "csv").stdout)
    assert (first["camera"], first["latitude"], first["taken"]) == ("pond", "-33.9", "2024-05-01T05:00:00+02:00")
    assert first["visit"] == second["visit"]
    assert (ignored["camera"], ignored["status"]) == ("hedge", "empty")


def test_names_are_matched_however_they_are_spelled():
    text = "Label,Common name,Scientific Name\nblue tit,Blue Tit,Cyanistes  caeruleus\n"
    text += "GRU\u0308NFINK,,Chloris chloris\nwren,NA,"
    tit, finch, wren, cat = with_names(LABELS, table(text))
    assert (tit.common_name, tit.scientific_name, finch.genus) == ("Blue Tit", "Cyanistes caeruleus", "Chloris")
    assert [wren, cat] == LABELS[2:]
    with pytest.raises(MdcmEdgeError, match="gives names to none of the labels"):
        with_names(LABELS, table("label,common_name\ndodo,Dodo"))
    with pytest.raises(MdcmEdgeError, match="line 3 gives wren other names"):
        with_names(LABELS, table("label,common_name\nwren,Wren\nwren,Robin"))


@pytest.mark.parametrize(
    "text",
    [
        "# our garden\n\nblue tit\r\n Chloris chloris \ndodo",
        '\ufeff"017.Blue_Tit",\n"Grünfink",\n',
        "Seen in 2024\nCount;Scientific name;Common name\n3;Cyanistes caeruleus;Blue Tit\n1;Chloris chloris;Greenfinch",
    ],
)
def test_a_species_list_is_plain_lines_or_a_table(text):
    labels = [LABELS[0], Label("Grünfink", "bird", None, "Chloris chloris"), *LABELS[2:]]
    assert birds_not_listed(labels, table(text)) == {"wren"}


def test_a_bird_that_is_not_listed_is_unknown_and_keeps_its_best_guess(cli, model, photos):
    before = cli.records(photos)
    result = cli("classify", photos, "--format", "jsonl", "--species", table("Yellow cap\nblue longbil"))
    assert "blue longbil (did you mean blue_longbill?)" in result.stderr
    records = list(map(json.loads, result.stdout.splitlines()))
    assert {record["species"] for record in records} == {"yellow_cap", None}
    assert [record["birds"][0]["top"] for record in records] == [record["birds"][0]["top"] for record in before]
    assert {row["species"] for row in csv_rows(cli("export", "--to", "csv").stdout)} == {"yellow_cap", ""}
    assert cli.records(photos) == before
    assert "lists none of the model's species" in cli.error("classify", photos, "--species", table("dodo"))


def test_names_can_be_given_when_classifying(cli, model):
    names = table("label,common_name,scientific_name\nred_crest,Red Crest,Pictus ruber")
    (bird,) = cli.records(write(Path("a.jpg"), bird_jpeg()), "--names", names)[0]["birds"]
    assert (bird["species"], bird["common_name"], bird["taxon"]) == ("red_crest", "Red Crest", "Pictus ruber")
