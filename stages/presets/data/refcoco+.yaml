about: RefCOCO+, unc partition
extends: refcoco
data: {datasets: [refcoco+]}
