"""What the command adds to an error, by its code. The library's own messages name no flag."""

_STATE_AXES = "If you know the true axes, state them with --axes."
_UPDATE = "Use jawseg update OUT --scan SCAN, which can also add --outputs."
_SET_ASIDE = "With --set-aside, what is in the way moves to OUT/earlier."

HINTS = {
    "no_orientation": "State the axes with --axes, as in --axes LPS.",
    "wrong_orientation": _STATE_AXES,
    "open_stacking": _STATE_AXES,
    "series_needed": "Choose one with --series N; jawseg info lists them.",
    "slices_far_apart": "To use the series all the same, name it with --series N.",
    "corrected_result": f"{_UPDATE} {_SET_ASIDE}",
    "unapplied_edit": f"{_UPDATE} {_SET_ASIDE}",
    "edited_file": _SET_ASIDE,
    "conflicting_edits": "Choose one with --labels FILE --set-aside; the others move to OUT/earlier.",
    "correction_missing": "Use --labels FILE, or --revert for the model's own labels.",
    "unnamed_mask": "Name the file after its structure, or give the name: update takes --names, and mesh --labels.",
    "wrong_scan": "If it is another series of these files, name it with --series N.",
    "unnamed_labels": "Name them with --labels, as in --labels NAME=1, or --labels NAME for masks.",
    "missing_labels": "Choose the labels with --labels.",
    "unnamed_predicted_labels": "Use --predicted-labels NAME=NUMBER.",
    "unnamed_reference_labels": "Use --reference-labels NAME=NUMBER.",
    "no_shared_label": "Rename with --predicted-labels or --reference-labels.",
    "missing_prediction": "Count them as failures with --missing empty, or leave them out with --missing skip.",
    "one_scan": "Use jawseg segment.",
}
