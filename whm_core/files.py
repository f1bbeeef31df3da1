"""Writing a file so that a reader finds the old one or the new one, and never a part."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFTS = f".whm-{'[0-9a-f]' * 32}.writing*"  # a glob for what a killed writer leaves


@contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft's path beside `path`. If the block succeeds, the draft replaces `path`.

    The caller creates the draft, a file or a new folder, so it has the umask's permissions. It has
    the target's suffix, by which libraries choose a format. A link is written through.
    """
    target = Path(path).resolve()
    draft = target.with_name(f".whm-{uuid.uuid4().hex}.writing{Path(path).suffix}")
    try:
        yield draft
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        elif draft.exists():
            draft.unlink()
