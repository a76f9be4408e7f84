about: AttBalance's parts, RAC, MRC and DAT
source: AttBalance paper, Table 2
splits: [refcocog-val, refcocog-test, refcoco+-testA, refcoco+-testB]
model: {full: transvg-r50, small: tob-small}
set: {model.tob.enabled: false, loss.attbalance.enabled: true}
rows:
  - name: none  # the paper's own rerun, whose crops keep the box as ours do
    set: {loss.attbalance.enabled: false}
    paper: [67.77, 67.52, 69.08, 56.42]
  - name: MRC
    set: {loss.attbalance.rac: false, loss.attbalance.mrc: true, loss.attbalance.dat: false}
    paper: [67.63, 67.35, 69.12, 55.80]
  - name: RAC
    set: {loss.attbalance.rac: true, loss.attbalance.mrc: false, loss.attbalance.dat: false}
    paper: [71.81, 71.04, 75.20, 60.42]
  - name: RAC + MRC
    set: {loss.attbalance.rac: true, loss.attbalance.mrc: true, loss.attbalance.dat: false}
    paper: [73.35, 72.29, 75.60, 60.71]
  - name: RAC + MRC + DAT
    set: {loss.attbalance.rac: true, loss.attbalance.mrc: true, loss.attbalance.dat: true}
    paper: [73.69, 72.44, 75.96, 61.63]
