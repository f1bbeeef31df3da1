"""Finding a published file on this machine, or fetching it."""

import os
import shutil
import tempfile
import warnings
from pathlib import Path

import platformdirs

from whm_core.data.catalog import Download
from whm_core.errors import DataUnavailable
from whm_core.files import written_whole
from whm_core.progress import progress_bar

_RETRIES = 3  # after one, two and three seconds


def data_dirs() -> list[Path]:
    """Where files are looked for: `WHM_DATA_DIR` if it is set, then the user's data folder."""
    default = platformdirs.user_data_path("which-histories-matter")
    chosen = os.environ.get("WHM_DATA_DIR")
    return [Path(chosen).expanduser(), default] if chosen else [default]


def download_dir(within: str = "") -> Path:
    """The first of the data folders, unless the place for `within` there is read-only."""
    folders = data_dirs()
    wanted = (folders[0] / within).absolute()
    nearest = next(filter(os.path.exists, (wanted, *wanted.parents)), wanted)
    return folders[0 if os.access(nearest, os.W_OK) else -1]


def offline() -> bool:
    return os.environ.get("WHM_OFFLINE") == "1"


def local_file(file: Download) -> Path | None:
    copies = (folder / path for folder in data_dirs() for path in file.paths)
    return next((copy for copy in copies if copy.exists()), None)


def find_or_download(file: Download) -> Path:
    """A file that is already there is never replaced or deleted, whatever it holds."""
    if found := local_file(file):
        return found
    by_hand = f"Put a copy at {data_dirs()[0] / file.paths[0]}"
    if file.url is None:
        raise DataUnavailable(
            f"{file.name} was not found, and has no address of its own. {file.credit}. "
            f"{by_hand}, with the date column first."
        )
    if offline():
        raise DataUnavailable(
            f"{file.name} was not found, and WHM_OFFLINE=1 forbids downloading it from "
            f"{file.url}. {by_hand}."
        )
    target = download_dir(file.paths[0]) / file.paths[0]
    with warnings.catch_warnings(action="ignore"):  # in a notebook it asks for widgets
        import pooch
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=target.parent) as folder,
            progress_bar(None, f"Downloading {file.name}", 1, unit_scale=True) as bar,
        ):
            fetched = pooch.Pooch(
                Path(folder),
                base_url="",
                registry={target.name: f"sha256:{file.sha256}"},
                urls={target.name: file.url},
                retry_if_failed=_RETRIES,
            ).fetch(target.name, downloader=pooch.HTTPDownloader(progressbar=bar))
            with written_whole(target) as draft:  # pooch's own file is for its owner's eyes only
                shutil.copyfile(fetched, draft)
    except (OSError, ValueError) as error:  # pooch reports a wrong hash, with both, as ValueError
        raise DataUnavailable(
            f"{file.name} could not be downloaded from {file.url}: {error}\n"
            f"{by_hand} (SHA-256 {file.sha256})."
        ) from None
    return target
