"""Time jawseg beside nnU-Net's network, and print the table of docs/benchmarks.md.

    pip install ".[benchmark]"
    python benchmarks/speed.py DATA [--repeats N]

Each jawseg row is a whole new process, the median of the repeats, after one run that fills Numba's cache. The
peer's time does not depend on its weights, so a few tiles are timed and multiplied: this compares speed only.
"""

import argparse
import math
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import jawseg
from jawseg.resample import resample
from jawseg.threads import usable_cores
from jawseg.volume import Volume

TILE, TIMED_TILES, BATCH_CASES = 128, 2, 4
#: Started afresh, so that a child's peak memory does not begin at this process's.
MEASURE = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)
sys.exit(status != 0)
"""


def peer_seconds_per_tile():
    """nnU-Net's default 3D U-Net for 128-cubed tiles, in float32 as nnU-Net runs it on a CPU."""
    import torch
    from dynamic_network_architectures.architectures.unet import PlainConvUNet

    torch.set_num_threads(usable_cores())
    network = PlainConvUNet(
        input_channels=1,
        n_stages=6,
        features_per_stage=(32, 64, 128, 256, 320, 320),
        conv_op=torch.nn.Conv3d,
        kernel_sizes=3,
        strides=(1, 2, 2, 2, 2, 2),
        n_conv_per_stage=2,
        num_classes=5,
        n_conv_per_stage_decoder=2,
        conv_bias=True,
        norm_op=torch.nn.InstanceNorm3d,
        norm_op_kwargs={"affine": True},
        nonlin=torch.nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
    ).eval()
    seconds = []
    with torch.inference_mode():
        for _ in range(1 + TIMED_TILES):
            started = time.perf_counter()
            network(torch.randn(1, 1, TILE, TILE, TILE))
            seconds.append(time.perf_counter() - started)
    return min(seconds)


def tile_count(shape):
    return math.prod(math.ceil(max(n - TILE, 0) / (TILE / 2)) + 1 for n in shape)


def measure(arguments, out, repeats):
    """Median seconds and peak GB of the command."""
    runs = []
    for _ in range(repeats):
        shutil.rmtree(out, ignore_errors=True)
        command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "jawseg", *map(str, arguments)]
        runs.append([float(x) for x in subprocess.run(command, check=True, capture_output=True).stdout.split()])
    return statistics.median(run[0] for run in runs), max(run[1] for run in runs)


def write_resampled(volume, grid, path, fill=None):
    array = resample(volume, grid, fill=fill).array.astype(np.int16)
    Volume(array, grid.affine).to_nibabel().to_filename(path)
    return grid.shape


def processor():
    info = Path("/proc/cpuinfo")
    names = (
        [line.partition(":")[2] for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    return names[0].strip() if names else platform.processor()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    dicom, tile_s = args.data / "validation/cbct/dicom", peer_seconds_per_tile()
    print(f"{processor()}, {usable_cores()} cores, {platform.system()}. The peer takes {tile_s:.1f} s a tile.\n")
    print("| Run | Seconds | Peak GB | Peer, seconds | Times as fast |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        folder, out = Path(temporary), Path(temporary, "out")

        def row(title, *arguments, shape=None, repeats=args.repeats, cases=1):
            seconds, peak_gb = measure(arguments, out, repeats)
            peer = (
                f"{tile_count(shape) * tile_s:.0f} | {tile_count(shape) * tile_s * cases / seconds:.0f}"
                if shape
                else " | "
            )
            print(f"| {title} | {seconds / cases:.{1 + (seconds < 2)}f} | {peak_gb:.2f} | {peer} |", flush=True)

        cbct = jawseg.read_scan(dicom).volume
        shape = cbct.array.shape
        measure(["demo", "-o", out], out, 1)
        row("CBCT, `--outputs labels`", "segment", dicom, "-o", out, "--outputs", "labels", shape=shape)
        row("CBCT, default outputs", "segment", dicom, "-o", out, shape=shape)
        for number in range(BATCH_CASES):
            shutil.copytree(dicom, folder / "cases" / str(number), copy_function=shutil.copyfile)
            (folder / "cases" / str(number)).chmod(0o700)
        row(
            "The same in a batch, per case",
            "batch",
            folder / "cases",
            "-o",
            out,
            shape=shape,
            repeats=1,
            cases=BATCH_CASES,
        )
        path = folder / "large.nii"
        shape = write_resampled(cbct, cbct.grid.upright_cover(0.23), path)
        row("CBCT at 0.23 mm, default outputs", "segment", path, "-o", out, shape=shape, repeats=1)
        # A head and chest, resampled to 800 slices of 512 x 512.
        body = jawseg.read_scan(args.data / "openkbp/imagesTr/kbp_020_0000.nii.gz").volume
        shape = write_resampled(body, body.grid.coarsened(np.divide(body.array.shape, (800, 512, 512))), path)
        row("CT of head and chest, 800 slices, default outputs", "segment", path, "-o", out, shape=shape, repeats=1)
        row("`jawseg --help`", "--help")
        row("`jawseg info` on the CBCT", "info", dicom)


if __name__ == "__main__":
    main()
