"""The paper's table I, figure 5 and, where the data set has teeth, table II.

    python experiments/forest_methods.py DATASET -o OUT

Cross-validates forests with the paper's prior, with one template, without a prior, the default preset and the U-Net.
Prints the tables and writes OUT/iterations.png. As in the paper, each jaw is scored together with its teeth.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from study import mean_and_sd, paper_forests, print_table, run_variant, study_data, study_parser

from jawseg import JawsegError, load_model
from jawseg.anatomy import Role, structures_of
from jawseg.evaluation import Evaluation, compare, score_masks
from jawseg.models.runtime import Runtime
from jawseg.pipeline.run import segment_scan
from jawseg.scans import Scan
from jawseg.threads import Pool

#: The teeth region reaches this far from the reference's teeth along each axis.
TEETH_REACH_MM = 3.0
TITLES = {
    "none": "Forests without prior",
    "atlases": "Forests, every atlas registered",
    "template": "Forests, one template",
    "default": "Default preset",
    "unet": "U-Net",
}
#: Without --full the U-Net gets about three minutes of one core for each fold.
BRIEF_UNET = {
    "steps": 400,
    "settings": {"locator_schedule.patch": 40, "triplanar.spacing_mm": 1.5, "triplanar_schedule.patch": (48, 48, 48)},
}
STYLES = {"atlases": "o-", "template": "x--", "none": "s-"}


@dataclass
class Once:
    """A stage that runs once, however many of a model's beginnings are tried on the scan."""

    stage: object
    result: object = None

    def __getattr__(self, name):
        return getattr(self.stage, name)

    def __call__(self, *arguments):
        self.result = self.result or self.stage(*arguments)
        return replace(self.result, array=self.result.array.copy())


def score_case(model, dataset, case, lengths, runtime):
    """Yields the number of stages, the region, and each jaw's scores."""
    image, reference = case.load()
    regions, drawn = {"whole": None}, structures_of(dataset.labels)
    if teeth := drawn.select(Role.TEETH).values:
        size = 2 * np.rint(TEETH_REACH_MM / reference.spacing_mm).astype(int) + 1
        regions["teeth"] = ndimage.maximum_filter(np.isin(reference.array, teeth), size)
    stages = tuple(map(Once, model.stages))
    for length in lengths:
        try:
            found = segment_scan(Scan(image), replace(model, stages=stages[:length]), runtime).labels.array
        except JawsegError:
            found = np.zeros_like(reference.array)
        sides = (found, model.structures), (reference.array, drawn)
        masks = {jaw: [jaw_mask(*side, jaw) for side in sides] for jaw in drawn.select(Role.BONE).labels}
        for name, region in regions.items():
            yield length, name, {jaw: score_masks(*pair, reference.grid, region=region) for jaw, pair in masks.items()}


def jaw_mask(array, structures, jaw):
    return np.isin(array, structures.solid(structures.named(jaw)).values)


def by_stage(args, dataset, name, options):
    """For each region, the evaluation after each stage, or after the last alone. Kept beside the folds."""
    run, folder = run_variant(args, dataset, name, **options), args.output / name / "by-stage"
    if not structures_of(dataset.labels).select(Role.TEETH) and options.get("preset") != "paper":
        return {"whole": [run.evaluation], "teeth": []}
    if not folder.exists():
        scores = defaultdict(dict)
        for fold in run.folds:
            model = load_model(fold.model_path)
            lengths = range(1, len(model.stages) + 1) if options.get("preset") == "paper" else [99]
            for case in fold.held_out.cases:
                for length, region, row in score_case(
                    model, dataset, case, lengths, Runtime("cpu", Pool(args.threads))
                ):
                    scores[f"{region}-{length:02}.json"][case.name] = row
        for file, rows in scores.items():
            Evaluation(rows).write_json(folder / file)
    return {r: [Evaluation.read_json(path) for path in sorted(folder.glob(f"{r}-*"))] for r in ("whole", "teeth")}


def report(rows, reference):
    """`reference` is the row that the others are tested against."""
    for jaw in reference.labels:
        table = []
        for title, evaluation in rows.items():
            summary = evaluation.summary(jaw)
            test = next(c for c in compare(evaluation, reference) if (c.label, c.metric) == (jaw, "dice"))
            cells = [
                mean_and_sd(summary, *how)
                for how in (("dice", 3), ("mean_surface_distance_mm", 2), ("hausdorff_mm", 1))
            ]
            table.append(
                [
                    title,
                    *cells,
                    "" if evaluation is reference else f"{test.p_value:.1g}",
                    f"{summary.missed} of {summary.cases}",
                ]
            )
        print_table([jaw, "Dice", "Mean distance, mm", "Hausdorff, mm", "p", "Missed"], table)


def plot(results, path):
    jaws = results["atlases"]["whole"][0].labels
    figure = Figure(figsize=(4.6 * len(jaws), 3.3), layout="constrained")
    for axes, jaw in zip(figure.subplots(1, len(jaws), squeeze=False)[0], jaws, strict=True):
        for name in filter(results.get, STYLES):
            dice = [evaluation.summary(jaw).mean["dice"] for evaluation in results[name]["whole"]]
            axes.plot(np.arange(len(dice)) + (name == "none"), dice, STYLES[name], label=TITLES[name])
            print(jaw, name, "by iteration:", *(f"{value:.3f}" for value in dice))
        axes.set(title=jaw, xlabel="forests (0: majority voting)", ylabel="mean Dice")
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=110)


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--forests", type=int, default=3)
    parser.add_argument("--spacing", type=float, default=0.4, metavar="MM", help="the forests' finest voxel size")
    parser.add_argument("--without", nargs="+", default=[], choices=sorted(set(TITLES) - {"atlases"}))
    args = parser.parse_args()
    dataset = study_data(args)
    variants = {
        name: paper_forests(args, prior=name, forests=args.forests, spacings_mm=args.spacing)
        for name in ("template", "atlases", "none")
    }
    variants["default"] = {"method": "forest"}
    variants["unet"] = {} if args.full else BRIEF_UNET
    results = {name: by_stage(args, dataset, name, how) for name, how in variants.items() if name not in args.without}
    for region in ("whole", "teeth"):
        if paper := results["atlases"][region]:
            print(f"\nRegion: {region}. p: Wilcoxon's test of Dice against forests with every atlas registered.\n")
            last = {title: results[name][region][-1] for name, title in TITLES.items() if name in results}
            report({"Majority voting": paper[0], **last}, paper[-1])
    plot(results, args.output / "iterations.png")


if __name__ == "__main__":
    main()
