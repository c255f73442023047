import re

from shardwright import registry
from shardwright.registry import Context, DataError, Examples, Image, Label, Mask, Source, Tensor
from shardwright.registry.plugin_api import short_repr
from shardwright.registry.sources import Files

PINS = {
    "images": (791918971, "67195c5e1c01f1ab5f9b6a5d22b8c27a580d896ece458917e61d459337fa318d"),
    "annotations": (19173078, "52425fb6de5c424942b7626b428656fcbd798db970a937df61750c0f1d358e91"),
}
BREEDS = """
    Abyssinian american_bulldog american_pit_bull_terrier basset_hound beagle Bengal Birman Bombay boxer
    British_Shorthair chihuahua Egyptian_Mau english_cocker_spaniel english_setter german_shorthaired great_pyrenees
    havanese japanese_chin keeshond leonberger Maine_Coon miniature_pinscher newfoundland Persian pomeranian pug Ragdoll
    Russian_Blue saint_bernard samoyed scottish_terrier shiba_inu Siamese Sphynx staffordshire_bull_terrier
    wheaten_terrier yorkshire_terrier
""".split()  # noqa: SIM905
SIDES = {"xmin": "width", "ymin": "height", "xmax": "width", "ymax": "height"}


@registry.register
class OxfordIiitPet(registry.Problem):
    """Cats and dogs of 37 breeds, with a box around the head and a trimap (1 pet, 2 background, 3 undecided)."""

    homepage = "https://www.robots.ox.ac.uk/~vgg/data/pets/"
    citation = "Parkhi, Vedaldi, Zisserman and Jawahar (2012). Cats and Dogs."
    license = "CC BY-SA 4.0"
    sources = {
        name: Source(
            f"https://thor.robots.ox.ac.uk/~vgg/data/pets/{name}.tar.gz",
            mirrors=[f"https://www.robots.ox.ac.uk/~vgg/data/pets/data/{name}.tar.gz"],
            size=size,
            sha256=sha256,
        )
        for name, (size, sha256) in PINS.items()
    }
    splits = {"train": 4, "test": 4}
    features = {
        "image": Image((None, None, 3), upright=False),  # Boxes and trimaps ignore EXIF orientation.
        "image/filename": Tensor("string"),
        "image/class/label": Label(BREEDS),
        "image/class/species": Label(["cat", "dog"]),
        "image/trimap": Mask(
            ["none", "pet", "background", "undecided"],  # The files count from 1, which leaves 0 for padding.
            shape=(None, None, 1),
            ignore=0,
            dtype="uint8",
            aligned=False,  # The files are stored as published, whatever their sizes.
            upright=False,
        ),
        **{f"image/object/bbox/{side}": Tensor("float32", (None,)) for side in SIDES},
    }

    def parts(self, split: str, context: Context) -> list[list[tuple[str, int, int]]]:
        """Return the split's listed images in groups. The archive also has images that are in neither split."""
        pets = read_list(context.files["annotations"], f"annotations/{'trainval' if split == 'train' else 'test'}.txt")
        return [pets[start : start + 500] for start in range(0, len(pets), 500)]

    def generator(self, split: str, context: Context) -> Examples:
        annotations = context.files["annotations"]
        members = set(annotations.names())
        for name, breed, species in context.part:
            xml = f"annotations/xmls/{name}.xml"
            boxes = parse_head_boxes(annotations.read(xml), f"{annotations.path}:{xml}") if xml in members else []
            yield {
                "image": context.files["images"].read(f"images/{name}.jpg"),
                "image/filename": f"{name}.jpg",
                "image/class/label": breed,
                "image/class/species": species,
                "image/trimap": annotations.read(f"annotations/trimaps/{name}.png"),
                **{f"image/object/bbox/{side}": [box[side] for box in boxes] for side in SIDES},
            }


def read_list(files: Files, member: str) -> list[tuple[str, int, int]]:
    """Return each image's name, breed and species, converting the file's 1-based ids to 0-based."""
    pets = []
    for number, line in enumerate(files.lines(member), 1):
        if fields := re.fullmatch(r"(\w\S*)\s+([0-9]+)\s+([12])\s+[0-9]+", line.strip()):
            pets.append((fields[1], int(fields[2]) - 1, int(fields[3]) - 1))
        elif line.strip() and not line.startswith("#"):
            raise DataError(
                f"{files.path}:{member}, line {number}: {short_repr(line)} is not a name and three numbers."
            )
    return pets


def parse_head_boxes(xml: bytes, origin: str) -> list[dict[str, float]]:
    """Return the boxes of a Pascal VOC file, as fractions of the image's size."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(xml)
        size = {side: float(root.findtext(f"size/{extent}", "")) for side, extent in SIDES.items()}
        return [
            {side: min(max(float(box.findtext(side, "")) / size[side], 0.0), 1.0) for side in SIDES}
            for box in root.iterfind("object/bndbox")
        ]
    except (ElementTree.ParseError, ValueError, ZeroDivisionError) as error:
        raise DataError(f"{origin} is not a Pascal VOC file with a size and boxes ({error}).") from None
