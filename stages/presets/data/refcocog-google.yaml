about: RefCOCOg, google partition
extends: refcoco
data: {datasets: [refcocog-google]}
