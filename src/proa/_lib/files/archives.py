"""Tar and zip archives, unpacked nowhere but in their folder."""

from __future__ import annotations

import os
import shutil
import tarfile
import zipfile
from pathlib import Path

from proa._lib.files import scratch


def unpack(archive: Path) -> Path:
    """The archive's one top entry, or else a folder named after it, which is put beside it."""
    with scratch.inside(str(archive.parent)) as made:
        contents = Path(made, "contents").resolve()
        contents.mkdir()
        (_extract_tar if tarfile.is_tarfile(archive) else _extract_zip)(archive, contents)
        entries = list(contents.iterdir())
        source = entries[0] if len(entries) == 1 else contents
        target = archive.with_name(source.name if len(entries) == 1 else archive.stem)
        if target == archive:
            target = archive.with_name(f"{archive.name}.unpacked")
        _merge(source, target)
    return target


def _extract_tar(archive: Path, folder: Path) -> None:
    """Not `extractall`, which has no filter before Python 3.11.4. Links are made last, so no write follows one."""
    links = {}
    with tarfile.open(archive) as tar:
        for member in tar:
            if ".." in Path(member.name).parts or not (path := folder / member.name.lstrip("/")).is_relative_to(folder):
                raise tarfile.TarError(f"{member.name!r} lies outside the archive's folder")
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if member.issym():
                links[path] = member.linkname
            elif not member.isdir():
                _extract_file(tar, member, path)
    for path, target in links.items():
        if os.path.lexists(path):  # Every parent is therefore a real folder.
            raise tarfile.TarError(f"{str(path.relative_to(folder))!r} is both a link and something else")
        path.symlink_to(target)
    for path, target in links.items():
        if os.path.isabs(target) or not Path(os.path.realpath(path)).is_relative_to(folder):
            raise tarfile.TarError(f"the link to {target!r} leads outside the archive's folder")


def _extract_file(tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    try:
        source = tar.extractfile(member)
    except KeyError:
        raise tarfile.TarError(f"the link to {member.linkname!r} leads outside the archive") from None
    if source is None:
        raise tarfile.TarError(f"{member.name!r} is a device or a pipe")
    with source, path.open("wb") as file:
        shutil.copyfileobj(source, file)
    path.chmod(member.mode & 0o755 | 0o600)
    os.utime(path, (member.mtime, member.mtime))


def _extract_zip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as bundle:
        for name in bundle.namelist():
            if os.path.isabs(name) or ".." in Path(name).parts:
                raise zipfile.BadZipFile(f"{name!r} lies outside the archive's folder")
        bundle.extractall(folder)


def _merge(source: Path, target: Path) -> None:
    """Keep what else is there: a data set may come in several archives. A new folder appears whole."""
    if source.is_dir() and not source.is_symlink():
        try:
            source.rename(target)
        except OSError:
            if not target.is_dir():
                raise
            for entry in source.iterdir():
                _merge(entry, target / entry.name)
    else:
        source.replace(target)
