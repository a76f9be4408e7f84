# Copies of the annotations on the Hugging Face hub, in the jxu124 layout. They have not been tried.
# Add `revision: COMMIT` to pin one: DVC does not notice changes on the hub.
format: 1
kind: hub
datasets:
  refcoco: {repository: jxu124/refcoco}
  refcoco+: {repository: jxu124/refcocoplus}
  refcocog: {repository: jxu124/refcocog}
