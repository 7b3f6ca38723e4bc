"""Downloading open data sets from their publishers, with hash verification."""

import hashlib
import logging
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from asd_pd_assets.errors import InputError
from asd_pd_assets.files import replace_file

_TIMEOUT_SECONDS = 30
_MAX_MEMBER_BYTES = 10_000_000
_CHUNK_BYTES = 2**16
_MAX_RETRIES = 4
_RETRY_BACKOFF_SECONDS = 1  # The delays are 0, 2, 4 and 8 times this.
_TRANSIENT_STATUSES = (429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Download:
    """A file, or with `inside_archive` one text file in a zip whose other content may change."""

    url: str
    name: str
    hash: str  # As `algorithm:hexdigest`. Inside an archive, it covers the lines joined by LF.
    inside_archive: bool = False


@dataclass(frozen=True)
class OpenDataset:
    downloads: tuple[Download, ...]
    credit: str
    manual_instructions: str


_UCI = "https://archive.ics.uci.edu/static/public"
_FIGSHARE = "https://ndownloader.figshare.com/files"

OPEN_DATASETS = {
    "uci-autism": OpenDataset(
        (
            Download(
                f"{_UCI}/419/autistic+spectrum+disorder+screening+data+for+children.zip",
                "Autism-Child-Data.arff",
                "sha256:3d45630d8a3e6893ef8533ebd6053709f4fa8fe8222693532d49cb3c777d4b60",
                inside_archive=True,
            ),
            Download(
                f"{_UCI}/420/autistic+spectrum+disorder+screening+data+for+adolescent.zip",
                "Autism-Adolescent-Data.arff",
                "sha256:13ab4f0032e8396db6f0dcf3b4de2511f0afaf4a2024414d942194ebc6da1e7e",
                inside_archive=True,
            ),
            Download(
                f"{_UCI}/426/autism+screening+adult.zip",
                "Autism-Adult-Data.arff",
                "sha256:32455a8e09f8d13bf9a40d1f630598e4a575018d7c463729c1ec4be28a763da6",
                inside_archive=True,
            ),
        ),
        credit="F. Thabtah, autism screening data for children, adolescents and adults. "
        "UCI Machine Learning Repository, data sets 419, 420 and 426. CC BY 4.0.",
        manual_instructions="Unpack them into one directory, then run: asd-pd add screening DIRECTORY/*.arff",
    ),
    "uams-voice": OpenDataset(
        (
            Download(
                f"{_FIGSHARE}/41836707", "Demographics_age_sex.xlsx", "md5:15bfde0fcb441c55dcd2fc3138c3a672"
            ),
            Download(f"{_FIGSHARE}/41836710", "PD_AH.zip", "md5:2e525e419abdad509e5cbf201e30ef36"),
            Download(f"{_FIGSHARE}/41836713", "HC_AH.zip", "md5:55fd33d365380372dcfbae4f7f520246"),
        ),
        credit="Prior, Virmani, Iyer et al., voice samples of people with Parkinson's disease and controls. "
        "figshare 23849127. CC BY 4.0.",
        manual_instructions="Put the workbook and the unpacked PD_AH and HC_AH in one directory, "
        "then run: asd-pd add speech DIRECTORY",
    ),
}


def download_dataset(dataset: OpenDataset, directory: Path) -> list[Path]:
    """Return the files of `dataset`, verified and unpacked in `directory`. Valid files are reused."""
    import pooch
    import requests

    pooch.get_logger().setLevel(logging.ERROR)
    directory.mkdir(parents=True, exist_ok=True)
    for file in dataset.downloads:
        try:
            if file.inside_archive:
                _extract_from_archive(file, directory / file.name)
            else:
                unpack = pooch.Unzip(extract_dir=".") if file.name.endswith(".zip") else None
                _fetch_file(file, file.hash, directory, unpack)
        except (
            ValueError,
            zipfile.BadZipFile,
            zlib.error,
            requests.exceptions.ChunkedEncodingError,
        ) as error:
            raise _create_download_error(
                dataset, f"{file.url} was cut off or damaged, or is not the published file."
            ) from error
        except requests.HTTPError as error:
            raise _create_download_error(dataset, f"The publisher answered: {error}.") from error
        except requests.RequestException as error:
            raise _create_download_error(dataset, f"{file.url} cannot be reached.") from error
    return [directory / file.name for file in dataset.downloads]


def _fetch_file(file: Download, known_hash: str | None, directory: Path, processor: object = None) -> Path:
    import pooch

    pooch.retrieve(file.url, known_hash, file.name, directory, processor=processor, downloader=_download_url)
    return directory / file.name


def _download_url(url: str, output_path: str, _pooch: object) -> None:
    """A pooch downloader that retries a transient status. Pooch's own takes no retry policy."""
    import requests
    from requests.adapters import HTTPAdapter, Retry

    retry = Retry(
        total=_MAX_RETRIES,
        connect=0,
        read=0,
        status_forcelist=_TRANSIENT_STATUSES,
        backoff_factor=_RETRY_BACKOFF_SECONDS,
        respect_retry_after_header=False,  # It may ask for hours.
        raise_on_status=False,
    )
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        with session.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            if response.status_code == HTTPStatus.ACCEPTED:
                raise requests.HTTPError(
                    f"202 for {url}, a challenge that only a web browser can pass, instead of the file"
                )
            with Path(output_path).open("wb") as output_file:
                output_file.writelines(response.iter_content(_CHUNK_BYTES))


def _extract_from_archive(file: Download, target: Path) -> None:
    if target.is_file() and _matches_hash(file, target.read_bytes()):
        return
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        zipfile.ZipFile(_fetch_file(file, None, Path(temporary_directory))) as archive,
    ):
        for member in archive.infolist():
            if member.file_size <= _MAX_MEMBER_BYTES and _matches_hash(file, content := archive.read(member)):
                replace_file(target, content)
                return
    raise ValueError(f"no file in the archive has the hash of {file.name}")


def _matches_hash(file: Download, content: bytes) -> bool:
    algorithm, hexdigest = file.hash.split(":")
    return hashlib.new(algorithm, b"\n".join(content.splitlines())).hexdigest() == hexdigest


def _create_download_error(dataset: OpenDataset, cause: str) -> InputError:
    files = "".join(f"\n  {file.name} from {file.url}" for file in dataset.downloads)
    return InputError(
        f"{cause} Nothing was added. Try again, or fetch these files:{files}\n{dataset.manual_instructions}"
    )
