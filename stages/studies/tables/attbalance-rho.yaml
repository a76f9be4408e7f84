about: RAC with and without rho
source: AttBalance paper, Table 3
splits: [refcocog-google-val, refcocog-val, refcocog-test, refcoco+-testA, refcoco+-testB]
model: {full: transvg-r50, small: tob-small}
set: {model.tob.enabled: false, loss.attbalance.enabled: true}
rows:
  - name: without rho
    set: {loss.attbalance.rho: false}
    paper: [70.46, 73.49, 72.39, 75.83, 60.05]
  - name: with rho
    set: {loss.attbalance.rho: true}
    paper: [70.61, 73.69, 72.44, 75.96, 61.63]
