"""Run proa as on Windows, under Wine, or as on 64-bit Arm, under QEMU, from Debian on x86-64.

Without --test, this trains the example there and here, and fails unless the losses and weights have the same bits.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
PYTHON = "3.11"  # Later ones call CopyFile2 and VariantToString, which Wine 8 lacks.
EXTRAS = ("vision", "examples", "logs", "onnx")
# pip reads markers as of this machine, so the packages that only Windows asks for are named too.
TOOLS = ("pytest", "onnxruntime", "hatchling", "editables", "cloudpickle", "colorama", "tzdata")


def run(*command, **options):
    if status := subprocess.call([str(word) for word in command], **options):
        sys.exit(f"{shlex.join(map(str, command))} ended with status {status}.")


class Guest:
    """A Python of another platform, with this checkout installed in it."""

    needs: tuple[tuple[str, str], ...]  # commands, each with the Debian packages that give it
    conda: tuple[str, ...]  # the platform, and the packages that it needs beside Python
    wheels: tuple[str, ...]
    site: str

    def __init__(self, folder):
        self.folder, self.prefix = folder, folder / "python"

    def check_system(self):
        missing = [f"{command}, from Debian's {given}" for command, given in self.needs if not shutil.which(command)]
        missing += ["micromamba, which installs conda-forge's Python"] if not shutil.which("micromamba") else []
        if missing:
            sys.exit(f"This needs {'; '.join(missing)}.")

    def build(self):
        """Make the environment, unless it was made from the same files of the same checkout."""
        project = (ROOT / "pyproject.toml").read_text("utf-8")
        stamp, recipe = self.folder / "made-from", f"{ROOT}\n{project}{Path(__file__).read_text('utf-8')}"
        if stamp.exists() and stamp.read_text("utf-8") == recipe:
            return
        print(f"Making {self.folder}", flush=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        run(
            "micromamba", "create", "--quiet", "--yes", "--prefix", self.prefix, "--override-channels",
            "--channel", "conda-forge", "--platform", *self.conda, f"python={PYTHON}",
        )  # fmt: skip
        self.adapt()
        listed = tomllib.loads(project)["project"]
        extras = [each for extra in EXTRAS for each in listed["optional-dependencies"][extra]]
        run(
            sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile",
            "--upgrade", "--target", self.prefix / self.site, "--python-version", PYTHON, "--only-binary", ":all:",
            *(f"--platform={tag}" for tag in self.wheels), *listed["dependencies"], *extras, "pip", *TOOLS,
        )  # fmt: skip
        self.python(
            "-m", "pip", "--isolated", "install", "--quiet", "--no-index", "--no-build-isolation",
            "--no-warn-script-location", "--root-user-action=ignore", "--editable", ".", cwd=ROOT,
        )  # fmt: skip
        stamp.write_text(recipe, "utf-8")


class Wine(Guest):
    needs = ("wine", "wine and wine64"), ("ld", "binutils")
    conda = ("win-64",)
    wheels = ("win_amd64",)
    site = "Lib/site-packages"

    def adapt(self):
        # micromamba puts pure packages where Linux has them, and to Windows that `lib` hides `Lib`.
        shutil.rmtree(self.prefix / "lib")
        # safetensors takes random bytes from a library that Wine 8 lacks. This one points to their older source.
        (exports := self.folder / "random.def").write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        run("ld", "-m", "i386pep", "--shared", "--entry=0", exports, "-o", self.prefix / "bcryptprimitives.dll")
        self._wine("winecfg", "-v", "win10")

    def python(self, *arguments, **options):
        self._wine(self.prefix / "python.exe", *arguments, **options)

    def _wine(self, *command, cwd=None, **variables):
        settings = {
            "WINEPREFIX": str(self.folder / "wine"),
            "WINEPATH": f"Z:{self.prefix};Z:{self.prefix}/Library/bin",
            "WINEDEBUG": "-all",
            # Wine's C library lacks functions that NumPy calls, so take Microsoft's, which came with Python.
            # The others would open windows, or add to the desktop's menus.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe,winemenubuilder.exe,mscoree,mshtml=",
            "LC_ALL": "C.UTF-8",
        }
        # Python cannot start there if its output goes to a plain file.
        piped = "bash", "-o", "pipefail", "-c", 'wine "$@" 2>&1 | cat', "wine"
        run(*piped, *command, cwd=cwd, env=os.environ | settings | variables)


class Arm(Guest):
    needs = (("qemu-aarch64", "qemu-user"),)
    conda = "linux-aarch64", "sysroot_linux-aarch64=2.34"
    wheels = ("manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 35)))
    site = f"lib/python{PYTHON}/site-packages"

    def adapt(self):
        # Python takes this script for itself, so its children are emulated too, with no help from the kernel.
        system, python = self.prefix / "aarch64-conda-linux-gnu/sysroot", self.prefix / f"bin/python{PYTHON}"
        script = self.prefix / "bin/emulated"
        script.write_text(f'#!/bin/sh\nexec qemu-aarch64 -0 "$0" -L {shlex.join([str(system), str(python)])} "$@"\n')
        script.chmod(0o755)

    def python(self, *arguments, cwd=None, **variables):
        run(self.prefix / "bin/emulated", *arguments, cwd=cwd, env=os.environ | variables)


def native_python(*arguments, cwd, **variables):
    run(sys.executable, *arguments, cwd=cwd, env=os.environ | variables)


def trained(python, arguments):
    """The example's data, losses and final weights."""
    with tempfile.TemporaryDirectory() as folder:
        python("-m", "proa", "info", cwd=folder, PROA_THREADS="2")
        python("-m", "proa", "run", ROOT / "platforms/outcome.py", *arguments, cwd=folder, PROA_THREADS="2")
        with np.load(Path(folder, "outcome.npz")) as arrays:
            return dict(arrays)


def differences(ours, theirs):
    """A line for each array whose bits differ."""
    for name in ours | theirs:
        a, b = ours.get(name), theirs.get(name)
        if a is None or b is None or (a.shape, a.dtype) != (b.shape, b.dtype):
            yield f"{name}: it is missing, or has another shape or dtype"
        elif len(places := np.flatnonzero(a.view(f"u{a.itemsize}") != b.view(f"u{a.itemsize}"))):
            at = places[0]
            yield f"{name}: {len(places)} of {a.size} differ; number {at} is {b.flat[at]!s}, not {a.flat[at]!s}"


GUESTS = {"wine": Wine, "arm": Arm}


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("platform", choices=GUESTS)
    parser.add_argument("--epochs", type=int, help="as for the example")
    parser.add_argument("--test", nargs=argparse.REMAINDER, help="run pytest there instead, with the arguments after")
    options = parser.parse_args()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    guest = GUESTS[options.platform](cache / "proa/platforms" / options.platform)
    guest.check_system()
    guest.build()
    if options.test is not None:
        return guest.python("-m", "pytest", *options.test, cwd=ROOT)
    arguments = [] if options.epochs is None else ["--epochs", options.epochs]
    ours, theirs = trained(native_python, arguments), trained(guest.python, arguments)
    if lines := list(differences(ours, theirs)):
        sys.exit("\n".join(["The bits differ.", *lines]))
    print(f"The same bits: {ours['losses'].size} losses, the data, and {len(ours) - 3} tensors of the trained model.")


if __name__ == "__main__":
    main()
