about: RefCOCO, RefCOCO+ and RefCOCOg together, less their held-out photos
extends: refcoco
data: {datasets: [refcoco, refcoco+, refcocog]}
