"""The paper's figure 4: Dice as one parameter changes and the others stay.

    python experiments/forest_parameters.py DATASET -o OUT

Prints a table and writes OUT/parameters.png. Without --full it runs the first fold alone, with two forests.
"""

from matplotlib.figure import Figure
from study import mean_and_sd, paper_forests, print_table, run_variant, study_data, study_parser

from jawseg.training.forest.plan import plan_for

#: The values tried besides the one that stays when the others change.
VALUES = {"patients": (3, 8), "trees": (3, 40), "depth": (5, 12), "leaf": (2, 100), "patch": (5, 29)}
#: Where the default preset differs in kind from the paper's.
DEPARTURES = {"sampling": "doubt", "absolute_grey": True}


def main():
    args = study_parser(__doc__).parse_args()
    dataset = study_data(args)

    def run(name, patients=None, **settings):
        options = paper_forests(args, prior="template", forests=3 if args.full else 2, **settings)
        return run_variant(args, dataset, name, only=() if args.full else [1], patients=patients, **options)

    usual, plan = run("usual"), plan_for("paper", paper_forests(args)["settings"])
    patients = len({case.patient for case in usual.folds[0].training.cases})
    figure, rows = Figure(figsize=(12, 2.7), layout="constrained"), []
    panels = figure.subplots(1, len(VALUES), sharey=True)
    for axes, (name, values) in zip(panels, VALUES.items(), strict=True):
        runs = {getattr(plan, name, patients): usual} | {v: run(f"{name}-{v}", **{name: v}) for v in values}
        for label in usual.evaluation.labels:
            found = {value: runs[value].evaluation.summary(label) for value in sorted(runs)}
            means, sds = ([getattr(s, part)["dice"] for s in found.values()] for part in ("mean", "sd"))
            axes.errorbar(list(map(str, found)), means, sds, marker="o", capsize=3, label=label)
            rows.append([name, label, "; ".join(f"{v}: {mean_and_sd(s, 'dice', 3)}" for v, s in found.items())])
        axes.set_xlabel(name)
        axes.grid(alpha=0.3)
    for name, value in DEPARTURES.items():
        changed = run(name, **{name: value}).evaluation
        rows += [
            [name, label, f"{value}: {mean_and_sd(changed.summary(label), 'dice', 3)}"] for label in changed.labels
        ]
    panels[0].set_ylabel("Dice, mean and SD")
    panels[0].legend(fontsize="small")
    figure.savefig(args.output / "parameters.png", dpi=100)
    print_table(["Parameter", "Label", "Dice"], rows)


if __name__ == "__main__":
    main()
