import csv
import io
import json

from PIL import ExifTags, Image

from mdcm_edge.training.data.drawn import draw_bird


def encoded(image, file_format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


def bird_jpeg(species="red_crest", number=100, **options):
    return encoded(draw_bird(species, number), quality=90, **options)


def exif(**tags):
    data = Image.Exif()
    data.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[name]: value for name, value in tags.items()})
    return data


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def snapshot(folder):
    return {str(path): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
