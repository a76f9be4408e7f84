about: RefCOCO, unc partition
data:
  source: refer
  datasets: [refcoco]
  annotations: pipeline/sources/refer.yaml
  images: pipeline/sources/coco.yaml
shards: {views: 8}
