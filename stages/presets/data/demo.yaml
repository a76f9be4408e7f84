about: generated scenes; downloads nothing
data:
  source: demo
  datasets: []
  annotations: pipeline/sources/demo.yaml
  images: pipeline/sources/demo.yaml
shards: {views: 2}
