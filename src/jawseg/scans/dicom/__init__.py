"""DICOM: from the files of a disc to the voxels of one series."""
