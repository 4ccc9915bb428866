#!/usr/bin/env bash
# Makes the shipped U-Net: recipes/unet.sh DATA WORK
# About six hours on one core, and 30 GB in WORK. The steps are those that the shipped model took.
set -euo pipefail
recipes=$(cd "$(dirname "$0")" && pwd) data=$(cd "$1" && pwd)
mkdir -p "$2" && cd "$2"

# simulate DATASET SIZE SPACING SEED REAL_SHARE HEAD:COUNT...
simulate() {
    for part in "${@:6}"; do
        local head=${part%:*} scan=()
        [[ -f $data/scans/$head.nii.gz ]] && scan=(--scan "$data/scans/$head.nii.gz")
        jawseg simulate "anatomy/$head.nii.gz" -o "$1" --size "$2" --spacing "$3" --seed "$4" --real-share "$5" \
            --count "${part#*:}" --shapes "$data/anatomy/mandibles" ${scan[@]+"${scan[@]}"}
    done
}
# fit STAGE MODEL STEPS RATE SEED OPTIONS...
fit() {
    [[ -f $2.jawseg ]] || jawseg train "${@:6}" -o "$2.jawseg" --stages "$1" --steps "$3" \
        --set "$1_schedule.rate=$4" --seed "$5" --validation 0 --no-inherit
}
male=visible-human-male female=visible-human-female young=vtk-fullhead toothless=cptac-lscc

# 1. Drawn anatomy, and OpenKBP's mandibles with the skull unlabelled.
python "$recipes/anatomy.py" "$data" anatomy
python "$recipes/openkbp.py" "$data" contours
simulate heads 240 1.5 0 0 atlas4:20 grafted:20 atlas3:20
simulate drawn 90 0.5 0 0 atlas4:40 grafted:40 atlas3:40
fit locator locator1 472 0.006 0 heads contours/whole --shares 0.65,0.35
fit triplanar round1 1408 0.006 0 drawn --from locator1.jawseg

# 2. That model labels the real heads, and the skulls of OpenKBP.
python "$recipes/real_heads.py" "$data" anatomy round1.jawseg
python "$recipes/openkbp.py" "$data" openkbp locator1.jawseg
simulate heads2 240 1.5 1 0 synthetic:6 grafted:8 atlas4:8
simulate real-heads 240 1.5 0 0.6 $male:16 $young:12 $female:12 $toothless:8
simulate drawn2 90 0.5 1 0 atlas4:45 grafted:55 atlas3:30 synthetic:8
simulate real 90 0.5 2 0.45 $male:36 $young:36 $female:20 $toothless:8
fit locator locator2 1072 0.005 2 heads openkbp/whole --shares 0.65,0.35 --from round1.jawseg
fit triplanar fine2 4940 0.005 3 drawn drawn2 real openkbp/jaws --shares 0.22,0.38,0.33,0.07 --from locator2.jawseg
fit locator round2 2196 0.005 3 heads heads2 real-heads openkbp/whole drawn2 --shares 0.2,0.08,0.33,0.27,0.12 \
    --from fine2.jawseg

# 3. The better model labels the real heads again, and dental fields join.
python "$recipes/real_heads.py" "$data" anatomy fine2.jawseg
simulate real2 90 0.5 5 0.4 $male:26 $young:30 $female:20 $toothless:6
simulate dental 76 0.5 4 0 grafted:75 atlas4:45 atlas3:35
simulate dental2 76 0.5 6 0.2 $young:25 $male:8
fit triplanar fine3 5203 0.0035 4 drawn2 dental dental2 real2 openkbp/jaws --shares 0.27,0.3,0.08,0.28,0.07 \
    --from round2.jawseg

# 4. More teeth and joints, and the close-up.
python "$recipes/real_heads.py" "$data" anatomy fine3.jawseg
simulate teeth 70 0.5 7 0 grafted:80 atlas4:60 atlas3:50
simulate teeth2 70 0.5 7 0 $male:40 $young:30
simulate drawn3 84 0.5 8 0 grafted:35 atlas4:30 atlas3:20
simulate drawn4 84 0.5 8 0 $male:20 $young:20 $female:15
simulate real3 84 0.5 9 0.7 $male:24 $young:26 $female:18 $toothless:6
simulate teeth3 66 0.5 10 0 grafted:60 atlas4:36 atlas3:24 $male:18 $young:12
fit triplanar fine4 8315 0.003 7 teeth teeth2 drawn3 drawn4 real3 contours/jaws \
    --shares 0.17,0.05,0.3,0.14,0.27,0.07 --from fine3.jawseg
fit closeup close1 7014 0.006 6 teeth teeth2 drawn3 drawn4 real3 --shares 0.47,0.17,0.13,0.08,0.15 --from fine4.jawseg
fit closeup close2 3994 0.003 8 teeth3 teeth drawn3 drawn4 real3 --shares 0.55,0.17,0.09,0.07,0.12 \
    --from close1.jawseg

python "$recipes/credit.py" close2.jawseg unet.jawseg
