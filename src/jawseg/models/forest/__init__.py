"""Prior-guided sequential random forests.

After Wang et al., "Automated segmentation of dental CBCT image with prior-guided sequential random forests" (2016).
"""
