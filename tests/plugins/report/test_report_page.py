"""The page in a real browser."""

import shutil

import numpy as np
import pytest

from shardwright import registry
from shardwright.plugins.video import Video
from shardwright.registry import Audio, Image, Label, Tensor, Text, Tokens
from shardwright.registry.plugin_api import open_image
from support.builds import problem_of
from support.filtering import build_texts, words
from support.images import moving_square, noise, video_of
from support.inspecting import build_reviews, reviews, run, write_examples

pytestmark = pytest.mark.full
HOSTILE = "</p></style><script>document.title='run'</script><img src=x onerror=\"alert(1)\">{{ 7 * 7 }}"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def report(browser, tmp_path):
    """Open a report offline, and check that it makes no requests and fits the window."""
    page = browser.new_page(offline=True, viewport={"width": 1200, "height": 800})
    events = []
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))

    def open_report(*arguments):
        run("report", *arguments, "-o", path := tmp_path / "report.html")
        page.goto(path.as_uri())
        assert events == [path.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("[...document.querySelectorAll('.panel')].every(p => p.scrollWidth <= p.clientWidth)")
        for width in (400, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_report
    page.close()


def test_leaks_and_duplicates_are_shown_with_samples(report):
    leaked, repeated = {"text": "in both splits", "label": "neg"}, {"text": "again and again", "label": "pos"}
    train = [*reviews(30), leaked, repeated, repeated, repeated]
    build_reviews({"train": train, "dev": [*reviews(3, seed=1), leaked | {"label": "pos"}]}, compression="gzip")
    page = report("toy")
    assert page.inner_text("#duplicates b") == "2" and page.inner_text("#leaks b") == "1"
    assert [" ".join(text.split()) for text in page.locator("#repeats article").all_inner_texts()] == [
        "neg 1× in train in both splits",
        "pos 1× in dev in both splits",
        "pos 3 times again and again",
    ]
    assert page.locator(".histogram path").count() == 2
    samples = page.locator("#samples > .examples .text").all_inner_texts()
    assert len(samples) == 3 and set(samples) <= {example["text"] for example in train}


def test_what_filters_dropped_is_shown_beside_its_match(report, tmp_path):
    (tmp_path / "quiz.txt").write_text(words(13, 100))
    texts = [HOSTILE, HOSTILE + "!", HOSTILE + "!", "x" * 200, words(14, 100)]
    build_texts({"train": texts, "dev": ["x" * 200]}, near_dedupe="text", decontaminate=tmp_path / "quiz.txt")
    page = report("toy")
    assert page.locator("#filtered h3 small").all_inner_texts() == ["2 in train", "1 in train", "1 in train"]
    assert page.locator("#filtered td").all_inner_texts() == [
        *(f"train, example 1\n{HOSTILE}!", f"train, example 0\n{HOSTILE}"),
        *("train, example 3\n" + "x" * 120, "dev, example 0\n" + "x" * 120),
        *(f"train, example 4\n{words(14, 100)}", f"quiz.txt: {words(13, 100)}"),
    ]


def test_users_text_stays_text(report):
    features = {HOSTILE: Text(), "words": Text(Tokens()), "label": Label([HOSTILE, "\x1b\u202e"])}
    examples = [{HOSTILE: HOSTILE, "words": HOSTILE, "label": n % 2} for n in range(4)]
    about = dict.fromkeys(("__doc__", "homepage", "citation", "license", "version"), HOSTILE)
    problem_of({"train": examples, "dev": examples}, features=features, **about).generate_data()
    page = report("toy")
    assert page.title() == "toy: dataset report"
    assert page.locator("script, img, [onerror], a:not([href^='#'])").count() == 0
    assert page.locator("#samples .text").first.inner_text() == HOSTILE
    assert r"\x1b\u202e" in page.inner_text("#figures")


@pytest.mark.parametrize(
    "boxes",
    [
        {f"image/object/bbox/{k}": [v] for k, v in {"xmin": 0.25, "ymin": 0.5, "xmax": 0.75, "ymax": 0.9}.items()}
        | {"image/object/class/text": [HOSTILE]},
        {"objects/bbox": [0.5, 0.25, 0.9, 0.75], "objects/label": [HOSTILE]},
    ],
)
def test_boxes_cover_their_objects_in_third_party_files(report, tmp_path, boxes):
    from support.every_feature import file_of

    image = file_of(np.zeros((600, 800, 3), np.uint8), "JPEG")
    page = report(write_examples(tmp_path / "pets.record", [{"image/encoded": image, **boxes}]))
    picture, box = (page.locator(selector).bounding_box() for selector in ("#samples img", "#samples .box"))
    left, top = (box["x"] - picture["x"]) / picture["width"], (box["y"] - picture["y"]) / picture["height"]
    size = box["width"] / picture["width"], box["height"] / picture["height"]
    assert (left, top, *size) == pytest.approx((0.25, 0.5, 0.5, 0.4), abs=0.01)
    assert page.inner_text("#samples .box") == HOSTILE[:40]


def test_small_images_make_a_grid(report):
    examples = [{"image": np.full((8, 8), n, np.uint8), "label": n % 10} for n in range(100)]
    problem_of(examples, features={"image": Image((8, 8, 1)), "label": Label(10)}).generate_data()
    page = report("toy")
    assert page.locator("#samples .icons img").count() == 24
    assert set(page.locator("#samples .chip").all_inner_texts()) == set("0123456789")


def test_sound_plays(report):
    examples = [{"sound": np.sin(np.arange(8000 * seconds) / 5) / 2, "seconds": seconds} for seconds in (1, 60)]
    problem_of(examples, features={"sound": Audio(8000), "seconds": Tensor()}).generate_data()
    play = "async audio => { audio.muted = true; await audio.play(); return audio.duration }"
    assert sorted(audio.evaluate(play) for audio in report("toy").locator("audio").all()) == [1, 10]


def test_coco(report, shared):
    settings = {"mirror": shared / "data/coco", "offline": True, "trust_local": True, "shards": 1, "workers": 1}
    registry.get("coco_detection").generate_data(**settings)
    page = report("coco_detection")
    assert page.locator("#samples img").count() == 16
    assert "person" in page.locator("#samples .box b").all_text_contents()


def shown_colour(picture, x, y):
    """The colour on the screen at a fraction of an element's width and height."""
    pixels = np.array(open_image(picture.screenshot()).convert("RGB"), int)
    return pixels[int(y * len(pixels)), int(x * pixels.shape[1])]


def test_a_mask_is_drawn_over_its_image(report):
    ids = np.zeros((150, 200), np.uint8)
    ids[:75, 100:] = 1
    features = {"image": Image(), "mask": registry.Mask(["background", HOSTILE, "absent"])}
    problem_of([{"image": np.full((150, 200, 3), 128, np.uint8), "mask": ids}], features=features).generate_data()
    page = report("toy")
    picture = page.locator("#samples .picture")
    assert np.ptp(shown_colour(picture, 0.75, 0.25)) > 50
    assert all(np.allclose(shown_colour(picture, x, y), 128, atol=2) for x, y in ((0.25, 0.25), (0.75, 0.75)))
    assert page.locator("#samples .legend .chip").all_inner_texts() == [HOSTILE]


def test_instance_masks_get_a_colour_each(report):
    masks = np.zeros((2, 100, 200), bool)
    masks[0, :, :100] = masks[1, :, 100:] = True
    features = {"image": Image(), "objects": registry.Sequence({"mask": registry.Mask()})}
    example = {"image": np.full((100, 200, 3), 128, np.uint8), "objects": {"mask": masks}}
    problem_of([example], features=features).generate_data()
    picture = report("toy").locator("#samples .picture")
    assert np.abs(shown_colour(picture, 0.25, 0.5) - shown_colour(picture, 0.75, 0.5)).max() > 50


def test_a_16_bit_image_is_not_shown_as_white(report):
    ramp = np.arange(1000, 3000, 10, dtype=np.uint16)[None].repeat(100, 0)
    problem_of([{"image": ramp}], features={"image": Image(bits=16)}).generate_data()
    assert np.allclose(shown_colour(report("toy").locator("#samples .picture"), 0.5, 0.5), 128, atol=6)


def test_a_video_is_shown_as_frames(report):
    problem_of([{"clip": video_of(moving_square(11))}], features={"clip": Video(2)}).generate_data()
    page = report("toy")
    assert page.inner_text("#samples .name") == "clip: 11 frames of 64 × 48"
    assert page.locator("#samples figcaption").all_inner_texts() == ["0", "2", "4", "6", "8", "10"]


def test_an_episode_is_shown_as_frames_and_curves(report):
    step = {"camera": Image(), "mask": registry.Mask(), "action": Tensor("float32", (3,))}
    examples = [
        {"steps": {"camera": frames, "mask": frames[..., 0] == 220, "action": noise(len(frames), 3) / 255}}
        for frames in (moving_square(3), moving_square(20), moving_square(0))
    ]
    problem_of(examples, features={"steps": registry.Sequence(step)}).generate_data()
    page = report("toy")
    assert page.locator("#samples figure img + .mask").count() == 3 + 6
    assert page.locator("#samples polyline").count() == 2 * 3
    assert "steps per example" in page.inner_text("#figures")
