about: each host with and without AttBalance
source: AttBalance paper, Table 1
splits: [refcoco-val, refcoco-testA, refcoco-testB, refcoco+-val, refcoco+-testA, refcoco+-testB,
  refcocog-google-val, refcocog-val, refcocog-test]
set: {model.tob.enabled: false}
rows:
  - name: TransVG
    model: {full: transvg-r50, tiny: transvg-tiny}
    set: {loss.attbalance.enabled: false}
    paper: transvg-r50/none
  - name: TransVG + AttBalance
    model: {full: transvg-r50, tiny: transvg-tiny}
    set: {loss.attbalance.enabled: true}
    paper: transvg-r50/attbalance
  - name: TransVG R101
    model: {full: transvg-r101}
    set: {loss.attbalance.enabled: false}
    paper: transvg-r101/none
  - name: TransVG R101 + AttBalance
    model: {full: transvg-r101}
    set: {loss.attbalance.enabled: true}
    paper: transvg-r101/attbalance
  - name: VLTVG
    model: {full: vltvg-r50, tiny: vltvg-tiny}
    set: {loss.attbalance.enabled: false}
    paper: vltvg-r50/none
  - name: VLTVG + AttBalance
    model: {full: vltvg-r50, tiny: vltvg-tiny}
    set: {loss.attbalance.enabled: true}
    paper: vltvg-r50/attbalance
  - name: VLTVG R101
    model: {full: vltvg-r101}
    set: {loss.attbalance.enabled: false}
    paper: vltvg-r101/none
  - name: VLTVG R101 + AttBalance
    model: {full: vltvg-r101}
    set: {loss.attbalance.enabled: true}
    paper: vltvg-r101/attbalance
  - name: QRNet
    model: {full: qrnet, tiny: qrnet-tiny}
    set: {loss.attbalance.enabled: false}
    paper: qrnet/none
  - name: QRNet + AttBalance
    model: {full: qrnet, tiny: qrnet-tiny}
    set: {loss.attbalance.enabled: true}
    paper: qrnet/attbalance
  - name: Baseline
    model: {small: tob-small}
    set: {loss.attbalance.enabled: false}
  - name: Baseline + AttBalance
    model: {small: tob-small}
    set: {loss.attbalance.enabled: true}
