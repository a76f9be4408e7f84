"""Write the demo's scenes and phrases in the official annotation format."""

from pathlib import Path

from ..official.writer import AnnotationWriter
from .description import DemoDescription
from .phrases import choose_phrases
from .scenes import SHAPES, make_scene

# Each split has its own range of ids, so more training scenes leave the held-out ones alone.
FIRST_IMAGE_ID = {"train": 1, "val": 10_000_001, "test": 20_000_001}


def write_demo(demo: DemoDescription, seed: int, folder: Path) -> None:
    writer = AnnotationWriter()
    ann_id = ref_id = sentence_id = 0
    for number, shape in enumerate(SHAPES):
        writer.add_category(number, shape)
    for split, count in sorted(demo.scenes.items()):
        for image_id in range(FIRST_IMAGE_ID[split], FIRST_IMAGE_ID[split] + count):
            scene = make_scene(demo, seed, image_id)
            writer.add_image(image_id, f"demo_{image_id:012d}.jpg", scene.width, scene.height)
            phrases = choose_phrases(scene, demo, seed, image_id)
            for figure in scene.figures:
                ann_id += 1
                box = [figure.x, figure.y, figure.size, figure.size]
                writer.add_object(ann_id, image_id, SHAPES.index(figure.shape), box)
                texts = [text for target, text in phrases if target == figure]
                if texts:
                    ref_id += 1
                    writer.add_ref(ref_id, ann_id, split, list(enumerate(texts, sentence_id)))
                    sentence_id += len(texts)
    writer.write(folder, "demo")
