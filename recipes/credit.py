"""Write the sources and terms of a shipped model into its file.

python recipes/credit.py MODEL OUT
"""

import sys
from dataclasses import replace

import jawseg
from jawseg.anatomy import JAWS

SOURCES = [
    "BodyParts3D, The Database Center for Life Science; CC BY-SA 2.1 JP. Simulated from",
    "3D Slicer's CBCT-MR Head sample, model-labelled by TotalSegmentator; unrestricted use. Simulated from",
    "13 dentitions of diku-dk/AutoJawSegment, by M. Perslev and P. Xu; MIT. Model-labelled; ten simulated from",
    "Mandibles of Nikolov et al., arXiv:1809.04430 (CC BY 4.0) and Raudaschl et al., Med Phys 44:2020 (CC BY 3.0)",
    "OpenKBP, Babier et al., Med Phys 48:5549 (2021); MIT. Mandibles by radiotherapy staff, the rest model-labelled",
    "Visible Human Project, courtesy of the U.S. National Library of Medicine; public domain. Model-labelled",
    "VTK example data; BSD-style. Model-labelled",
    "CPTAC-LSCC, The Cancer Imaging Archive; CC BY 3.0. Model-labelled",
]
NOTES = [
    "The weights are licensed under CC BY-SA 4.0.",
    "Research software, not a medical device. Not clinically validated; the model card has the evidence and limits.",
]


def main(path, out):
    model = jawseg.load_model(path)
    notes = list(dict.fromkeys([*model.about.get("notes", ()), *NOTES]))
    replace(model, structures=JAWS, about={**model.about, "sources": SOURCES, "notes": notes}).save(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
