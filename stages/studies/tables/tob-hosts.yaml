about: each host with and without ToB
source: ToB paper, Table 1
splits: [refcoco-val, refcoco-testA, refcoco-testB, refcoco+-val, refcoco+-testA, refcoco+-testB,
  refcocog-google-val, refcocog-val, refcocog-test]
set: {loss.attbalance.enabled: false}
rows:
  - name: Baseline
    model: {full: baseline, small: tob-small, tiny: tob-tiny}
    set: {model.tob.enabled: false}
    paper: baseline/none
  - name: Baseline + ToB
    model: {full: tob, small: tob-small, tiny: tob-tiny}
    set: {model.tob.enabled: true}
    paper: tob/tob
  - name: CLIP-VG
    model: {full: clipvg, tiny: clipvg-tiny}
    set: {model.tob.enabled: false}
    paper: clipvg/none
  - name: CLIP-VG + ToB
    model: {full: clipvg, tiny: clipvg-tiny}
    set: {model.tob.enabled: true}
    paper: clipvg/tob
  - name: SimVG
    model: {full: simvg, tiny: simvg-tiny}
    set: {model.tob.enabled: false}
    needs: model.vision_weights
    paper: simvg/none
  - name: SimVG + ToB
    model: {full: simvg, tiny: simvg-tiny}
    set: {model.tob.enabled: true}
    needs: model.vision_weights
    paper: simvg/tob
