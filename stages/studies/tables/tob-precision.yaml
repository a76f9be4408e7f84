about: ToB's accuracy by IoU threshold and by the box's size
source: ToB paper, Table 6
splits: [refcocog-val, refcocog-test]
model: {full: tob, small: tob-small, tiny: tob-tiny}
set: {model.tob.enabled: true, loss.attbalance.enabled: false}
metrics: [acc50, acc60, acc70, acc80, acc90, acc_small, acc_medium, acc_large]
rows:
  - name: Baseline
    set: {model.tob.enabled: false}
    paper:
      acc50: [76.67, 76.05]
      acc60: [72.59, 70.55]
      acc70: [66.47, 61.33]
      acc80: [54.34, 49.81]
      acc90: [24.83, 26.92]
      acc_small: [60.59, 65.32]
      acc_medium: [74.11, 73.79]
      acc_large: [85.49, 83.22]
  - name: ToB, r = 64
    set: {model.tob.r: {full: 64, small: 20, tiny: 4}}
    paper:
      acc50: [80.39, 80.36]
      acc60: [77.25, 78.01]
      acc70: [72.81, 73.24]
      acc80: [65.22, 66.82]
      acc90: [47.49, 48.38]
      acc_small: [67.27, 72.03]
      acc_medium: [78.47, 79.21]
      acc_large: [88.43, 85.08]
  - name: ToB, r = 196
    set: {model.tob.r: {full: 196, small: 61, tiny: 12}}
    paper:
      acc50: [78.91, 78.77]
      acc60: [77.13, 76.96]
      acc70: [72.43, 72.55]
      acc80: [64.41, 65.07]
      acc90: [46.10, 46.54]
      acc_small: [67.48, 71.64]
      acc_medium: [77.33, 77.40]
      acc_large: [86.05, 83.65]
