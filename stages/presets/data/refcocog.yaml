about: RefCOCOg, umd partition
extends: refcoco
data: {datasets: [refcocog]}
