"""Orders a picture or a video from Deep Code Plus. Without --confirmed-credits it only quotes the price."""

import argparse
import base64
import json
import mimetypes
import os
import shutil
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from pathlib import Path

SERVICE = os.environ.get("PLUS_BASE_URL", "https://deepcode.vegamo.cn/api/plugin")
KEY_FILE = Path.home() / ".deepcode-plus" / "settings.json"
MIB = 1 << 20
ONE_PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


class Refused(Exception):
    """The service said no; asking again will not help."""


def say(**facts):
    print(json.dumps(facts, ensure_ascii=False), flush=True)


def require(condition, message):
    if not condition:
        raise Refused(message)


def read_key():
    key = os.environ.get("PLUS_API_KEY")
    if not key and KEY_FILE.exists():
        key = json.loads(KEY_FILE.read_bytes()).get("env", {}).get("PLUS_API_KEY")
    require(key, f"there is no key; the user must run `deepcode --plus`, or set env.PLUS_API_KEY in {KEY_FILE}")
    return key.strip()


def call(path, body=None, key=None, timeout=90):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"{SERVICE}/{path}", data, {"Content-Type": "application/json"})
    if key:
        request.add_unredirected_header("PLUS-API-KEY", key)
    try:
        with urllib.request.urlopen(request, timeout=timeout) as response:
            reply = json.load(response)
    except urllib.error.HTTPError as error:
        passing = error.code == 429 or error.code >= 500
        detail = error.read(500).decode(errors="replace")
        raise (OSError if passing else Refused)(f"the service answered {error.code}: {detail}") from None
    require(reply.get("success") is True, f"the service refused: {reply.get('reason') or reply.get('message')}")
    return reply["result"]


def is_url(source):
    return source.startswith(("http://", "https://"))


def media_type(source):
    return mimetypes.guess_type(source)[0] or {".webp": "image/webp"}.get(Path(source).suffix.lower(), "")


def check_inputs(sources, kind, most, max_mib):
    require(len(sources) <= most, f"give at most {most} of kind {kind}")
    for source in sources:
        if not is_url(source):
            require(media_type(source).startswith(kind), f"{source} is not named as a file of kind {kind}")
            require(0 < os.path.getsize(source) <= max_mib * MIB, f"{source} is empty or over {max_mib} MiB")


def check_output(output):
    """Before anything is paid for, so that the result has somewhere to go."""
    require(not output.exists(), f"{output} exists already; choose another --output")
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    require(folder.is_dir() and os.access(folder, os.W_OK), f"cannot write in {folder}")


def is_confirmed(options, quote):
    if options.confirmed_credits is None:
        least = {"least_minutes": quote["minMinutes"]} if "minMinutes" in quote else {}
        say(credits=quote["credits"], **least, next="Nothing was spent. Ask the user whether to pay this.")
        return False
    require(
        options.confirmed_credits == quote["credits"],
        f"the price is {quote['credits']} credits, not {options.confirmed_credits}. Nothing was spent; ask again",
    )
    return True


def download(url, output):
    require(url and is_url(url), "the service gave no address for the result; check the account's balance")
    partial = output.with_name(f".{uuid.uuid4().hex}.part")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with urllib.request.urlopen(url, timeout=120) as response, partial.open("wb") as file:
            shutil.copyfileobj(response, file)
            if response.length:
                raise OSError("the download was cut short")
        partial.replace(output)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise Refused(f"it is paid for but could not be saved ({error}); fetch it from {url}") from None
    say(saved=str(output.absolute()))


def image(options):
    check_inputs(options.image, "image", 10, 50)
    order = {"prompt": options.prompt, "ratio": options.ratio, "resolution": options.resolution}

    def reference(source):
        if is_url(source):
            return source
        if options.confirmed_credits is None:
            return ONE_PIXEL  # The user's pictures stay here until the user has agreed.
        return f"data:{media_type(source)};base64,{base64.b64encode(Path(source).read_bytes()).decode()}"

    if options.image:
        order["image"] = [reference(source) for source in options.image]
    if is_confirmed(options, call("calc-image-gen-cost", order)):
        download(call("image-gen", order, read_key(), timeout=360).get("imageUrl"), options.output)


def publish(source, token):
    if is_url(source):
        return source
    try:
        import qiniu
    except ImportError:
        raise Refused("local files need `python3 -m pip install qiniu`. Nothing was spent") from None
    name = f"deepcode-plus/video-input/{uuid.uuid4().hex}{Path(source).suffix.lower()}"
    stored, _ = qiniu.put_file(token, name, source, mime_type=media_type(source), check_crc=True)
    require(stored and stored.get("key") == name, f"{source} could not be uploaded. Nothing was spent")
    return f"http://files.vegamo.cn/{name}"


def video(options):
    inputs = [  # The service's field, what was given, its kind, how many it takes and how large.
        ("imageUrl", options.first_frame, "image", 1, 10),
        ("lastFrameUrl", options.last_frame, "image", 1, 10),
        ("referenceImageUrls", options.image, "image", 4, 50),
        ("referenceVideoUrl", options.video, "video", 1, 50),
        ("referenceAudioUrls", options.audio, "audio", 2, 50),
    ]
    for _, *limits in inputs:
        check_inputs(*limits)
    require(options.first_frame or not options.last_frame, "a last frame needs a first frame")
    references = options.image or options.video or options.audio
    require(not (options.first_frame and references), "give frames or references, not both")
    terms = {"duration": options.duration, "resolution": options.resolution, "tier": options.tier}
    quote = call(f"calc-video-gen-cost?{urllib.parse.urlencode(terms)}")
    if not is_confirmed(options, quote):
        return
    key = read_key()
    order = {"content": options.prompt, "aspectRatio": options.ratio, **terms}
    for field, sources, _, most, _ in inputs:
        if urls := [publish(source, quote.get("uptoken")) for source in sources]:
            order[field] = urls if most > 1 else urls[0]
    options.task = call("video-gen-task", order, key)["taskId"]
    say(task=options.task)
    collect(options)


def collect(options):
    key, deadline = read_key(), time.monotonic() + 30 * 60
    while time.monotonic() < deadline:
        try:
            task = call(f"video-gen-task/{urllib.parse.quote(options.task, safe='')}", key=key)
        except OSError as error:
            print(f"still waiting: {error}", file=sys.stderr, flush=True)
        else:
            require(task["taskStatus"] not in ("FAILED", "CANCEL"), f"the task ended as {task['taskStatus']}")
            if task["taskStatus"] == "COMPLETED":
                return download(task.get("videoUrl"), options.output)
        time.sleep(10)
    raise Refused(f"it is not ready after 30 minutes; later, run: collect {options.task}")


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    picture, clip, later = (commands.add_parser(run.__name__) for run in (image, video, collect))
    for command, run in ((picture, image), (clip, video), (later, collect)):
        command.set_defaults(run=run)
        command.add_argument("--output", type=Path, required=True)
    for command in (picture, clip):
        command.add_argument("--prompt", required=True)
        command.add_argument("--image", action="append", default=[])
        command.add_argument("--confirmed-credits", type=int, help="the price that the user agreed to")
    picture.add_argument("--ratio", default="1:1", choices="1:1 3:4 4:3 16:9 9:16 2:3 3:2 21:9".split())
    picture.add_argument("--resolution", default="1k", choices="1k 1.5k 2k 4k".split())
    clip.add_argument("--ratio", default="16:9", choices="auto 21:9 16:9 4:3 1:1 3:4 9:16".split())
    clip.add_argument("--resolution", default="720p", choices=["720p", "1080p"])
    clip.add_argument("--duration", default=5, type=int, choices=range(5, 21))
    clip.add_argument("--tier", default="turbo", choices=["turbo", "base"])
    for flag in ("--first-frame", "--last-frame", "--video", "--audio"):
        clip.add_argument(flag, action="append", default=[])
    later.add_argument("task")
    return parser.parse_args()


if __name__ == "__main__":
    arguments = parse()
    try:
        check_output(arguments.output)
        arguments.run(arguments)
    except Refused as refusal:
        sys.exit(f"error: {refusal}")
    except (OSError, ValueError, KeyError) as failure:
        sys.exit(f"error: {failure!r}. If an order was sent it may have been taken: do not repeat it unasked")
