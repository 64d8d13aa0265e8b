"""Which address leads to which page."""

from collections.abc import Callable
from pathlib import PurePath
from urllib.parse import quote

import click
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from kubectl_raykueue.printing.page import LOOK
from kubectl_raykueue.web.board import Board
from kubectl_raykueue.web.gate import Gate
from kubectl_raykueue.web.pages import cohorts, job, nodes, overview, queue, usage, work
from kubectl_raykueue.web.rendering import FOLDER, render
from kubectl_raykueue.web.visit import BadAddress, Visit
from raykueue.errors import RaykueueError
from raykueue.k8s.objects import Obj

# A page gives the values for its template, or else a whole response.
Show = Callable[..., Obj | Response]

_PAGES: dict[str, tuple[str, Show]] = {
    "/": ("overview", overview.show),
    "/work": ("work", work.show),
    "/history": ("history", work.show_history),
    "/work/{namespace}/{kind}/{name:path}": ("job", job.show),
    "/queues": ("queues", overview.show_queues),
    "/queues/{name:path}": ("queue", queue.show),
    "/cohorts": ("cohorts", cohorts.show),
    "/nodes": ("nodes", nodes.show),
    "/usage": ("usage", usage.show),
    "/usage.{form}": ("usage", usage.download),
}
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FIRST_READ_SECONDS = 2


def make_app(board: Board, gate: Gate) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.middleware("http")(gate.guard)
    for path, (template, show) in _PAGES.items():
        app.get(path)(_route(board, template, show))
    static = {file.name: file.read_bytes() for file in (LOOK, *(FOLDER / "static").iterdir())}

    @app.get("/static/{name}")
    async def file(name: str) -> Response:
        if name not in static:
            return Response(status_code=404)
        return Response(static[name], media_type=_TYPES[PurePath(name).suffix])

    @app.get("/favicon.ico")
    async def icon() -> Response:
        return RedirectResponse("/static/icon.svg")

    @app.exception_handler(404)
    async def lost(request: Request, _: Exception) -> Response:
        return _message(board, request, "There is no such page", "", 404)

    return app


def _route(board: Board, template: str, show: Show) -> Callable[[Request], Response]:
    def answer(request: Request) -> Response:
        board.has_tried.wait(_FIRST_READ_SECONDS)
        if not board.view:
            if board.fault:
                return _message(board, request, "The cluster cannot be read", board.fault, 503)
            return _message(board, request, "Reading the cluster…", "", 202)
        visit = Visit(request, board, board.view)
        try:
            values = show(visit, **request.path_params)
        except (BadAddress, click.UsageError) as error:
            return _message(board, request, "This address is not right", str(error), 400)
        except RaykueueError as error:
            return _message(board, request, "This cannot be shown", str(error), 200)
        if isinstance(values, Response):
            return values
        frame = {"board": board, "path": request.url.path, "visit": visit, "now": visit.now}
        return HTMLResponse(render(template, **frame, **values))

    return answer


def _message(board: Board, request: Request, title: str, text: str, status: int) -> Response:
    values = {"board": board, "path": request.url.path, "visit": None}
    # An address that is not right can be opened again without its values.
    values["back"] = quote(request.url.path) if status == 400 else "/"
    return HTMLResponse(render("message", title=title, text=text, **values), status)
