"""Downloading CUB-200-2011."""

import http.client
import logging
import math
import tarfile
import urllib.request
from pathlib import Path

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.files import checksum, staging_area
from mdcm_edge.progress import Track, untracked
from mdcm_edge.training.data.cub import ARCHIVE_FOLDER

log = logging.getLogger(__name__)

CUB_URL = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
CUB_MD5 = "97eceeb196236b17998738112f37df78"
MEGABYTE = 1_000_000


def download_cub(destination: Path, track: Track = untracked) -> None:
    """`destination` appears only once the archive has been checked and unpacked whole."""
    log.info("Downloading CUB-200-2011 from %s into %s.", CUB_URL, destination)
    advice = f"Try again, or download it in a browser and unpack it into {destination}."
    request = urllib.request.Request(CUB_URL, headers={"User-Agent": "mdcm-edge"})
    with staging_area(destination.parent) as staging:
        archive = staging / "cub.tgz"
        try:
            with urllib.request.urlopen(request, timeout=60) as response, archive.open("wb") as file:
                blocks = iter(lambda: response.read(MEGABYTE), b"")
                file.writelines(track(blocks, "Downloading (MB)", math.ceil((response.length or 0) / MEGABYTE)))
        except (OSError, http.client.HTTPException) as error:
            raise MdcmEdgeError(f"The download of {CUB_URL} failed ({error}). {advice}") from error
        if checksum(archive, "md5") != CUB_MD5:
            raise MdcmEdgeError(f"The download is incomplete or altered: its checksum is not CUB's. {advice}")
        with tarfile.open(archive) as contents:
            contents.extractall(staging, filter="data")
        (staging / ARCHIVE_FOLDER).rename(destination)
