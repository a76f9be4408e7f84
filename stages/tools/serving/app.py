"""The routes. The model answers one request at a time, so no answer depends on another."""

import asyncio
import base64
import io
import socket
import warnings
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, TypeVar

import uvicorn
from fastapi import FastAPI, File, Form, HTTPException, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from PIL import Image
from pydantic import BaseModel

from model.errors import ModelError, is_out_of_memory
from model.explain import explain
from model.prediction.answering import LargePictureWarning
from model.prediction.calibration import Prediction
from model.prediction.grounder import Grounder
from model.prediction.phrases import MAX_PHRASE_CHARACTERS
from model.prediction.pictures import UNNAMED, open_picture
from pipeline.common.errors import DataError
from pipeline.common.pictures import check_header
from pipeline.common.version import VERSION
from stages.reporting.drawing import fitted
from stages.reporting.maps import Case
from stages.tools.serving.gate import MOST_MEGABYTES, MOST_WAITING, Gate

MOST_MEGAPIXELS, MOST_PHRASES, PREVIEW_SIDE = 64, 32, 1600
PAGE = Path(__file__).with_name("page")
NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
ABOUT = (
    f"Finds the boxes that phrases refer to. A request holds up to {MOST_MEGABYTES} MB, "
    f"{MOST_MEGAPIXELS} megapixels and {MOST_PHRASES} phrases of {MAX_PHRASE_CHARACTERS:,} "
    f"characters, and up to {MOST_WAITING} requests wait their turn."
)
# Or Swagger UI would join the phrases into one, with commas.
REPEATED_PHRASE = {
    "multipart/form-data": {"encoding": {"phrase": {"style": "form", "explode": True}}}
}
Result = TypeVar("Result")
Upload = Annotated[UploadFile, File(description="A picture file.")]
Phrases = Annotated[list[str], Form(max_length=MOST_PHRASES, description="Once for each phrase.")]


class Fault(BaseModel):
    detail: str


class Map(BaseModel):
    caption: str
    image: str  # a data URL


class Maps(BaseModel):
    """One for each layer. A model without ToB has only the attention."""

    attention: list[Map]
    weights: list[Map]
    merges: list[Map]


def serve(grounder: Grounder, listener: socket.socket, names: Collection[str]) -> None:
    config = uvicorn.Config(
        build_app(grounder, names), lifespan="off", ws="none", log_level="warning"
    )
    uvicorn.Server(config).run([listener])


def build_app(grounder: Grounder, names: Collection[str]) -> FastAPI:
    app = FastAPIOffline(
        title="tobvg",
        description=ABOUT,
        version=VERSION,
        redoc_url=None,
        telemetry=NO_TELEMETRY,
        responses={"4XX": {"model": Fault, "description": "Refused, with the cause."}},
    )
    app.add_middleware(Gate, names=names)
    for kind in (ModelError, DataError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    # A waiting upload lies in a temporary file, and only these two threads read one.
    checker, worker, turn = ThreadPoolExecutor(1), ThreadPoolExecutor(1), asyncio.Lock()

    async def in_turn(
        request: Request, image: UploadFile, work: Callable[[bytes], Result]
    ) -> Result:
        def read() -> bytes:
            image.file.seek(0)
            return image.file.read()

        run = asyncio.get_running_loop().run_in_executor
        await run(checker, lambda: check_header(read(), UNNAMED, MOST_MEGAPIXELS * 10**6))
        async with turn:
            if await request.is_disconnected():
                raise HTTPException(408, "the client has left")
            try:
                return await run(worker, lambda: work(read()))
            except Exception as error:
                if is_out_of_memory(error):
                    raise HTTPException(503, "the server is out of memory") from None
                raise

    @app.post("/predict", openapi_extra={"requestBody": {"content": REPEATED_PHRASE}})
    async def predict(
        request: Request, response: Response, image: Upload, phrase: Phrases
    ) -> list[Prediction]:
        """An answer for each phrase, as `tobvg predict --json` prints it."""

        def work(data: bytes) -> list[Prediction]:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", LargePictureWarning)
                found = grounder.predict(data, phrase)
            for each in caught:
                if each.category is LargePictureWarning:
                    response.headers["Tobvg-Warning"] = str(each.message)
            return found

        grounder.check(phrase)
        return await in_turn(request, image, work)

    @app.post("/explain")
    async def explain_phrase(
        request: Request, image: Upload, phrase: Annotated[str, Form()]
    ) -> Maps:
        """The attention, and ToB's weights and merges, for one phrase."""

        def work(data: bytes) -> Maps:
            case = Case(open_picture(data), explain(grounder, data, phrase)[0])
            attention, weights, merges = (
                [Map(caption=caption, image=_data_url(picture)) for picture, caption in row[1:]]
                for row in (case.attention_panels(), case.weight_panels(), case.token_panels())
            )
            return Maps(attention=attention, weights=weights, merges=merges)

        return await in_turn(request, image, work)

    @app.post("/preview", include_in_schema=False)
    async def preview(request: Request, image: Upload) -> dict[str, str | int]:
        """For the page, since a browser shows no HEIC or TIFF."""

        def work(data: bytes) -> dict[str, str | int]:
            picture = open_picture(data)
            shown = fitted(picture, min(PREVIEW_SIDE, max(picture.size)))
            return {"image": _data_url(shown), "width": picture.width, "height": picture.height}

        return await in_turn(request, image, work)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """It answers once the model is loaded, however busy that is."""
        return {"status": "ok", "version": VERSION}

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    app.mount("/page", StaticFiles(directory=PAGE))
    return app


def _refuse(request: Request, error: Exception) -> JSONResponse:
    cause = str(error)
    if isinstance(error, RequestValidationError):  # its own answer would echo the upload
        cause = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()[:5])
    return JSONResponse({"detail": cause}, 422)


def _data_url(picture: Image.Image) -> str:
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
