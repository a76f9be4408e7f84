about: your own CSV or JSON Lines; also set data.annotations and data.images
data: {source: custom, datasets: []}
shards: {views: 8}
