"""The webhook's reference: a FastAPI route that parses with orjson and returns a patch."""

import base64
import sys

import orjson
import uvicorn
from fastapi import FastAPI, Request, Response

app = FastAPI()


@app.post("/mutate")
async def mutate(request: Request):
    uid = orjson.loads(await request.body())["request"]["uid"]
    patch = orjson.dumps([{"op": "add", "path": "/metadata/labels", "value": {"queue": "main"}}])
    response = {"uid": uid, "allowed": True, "patchType": "JSONPatch"}
    response["patch"] = base64.b64encode(patch).decode()
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return Response(orjson.dumps(review), media_type="application/json")


if __name__ == "__main__":
    port, folder = sys.argv[1:]
    uvicorn.run(
        app,
        host="127.0.0.1",
        port=int(port),
        ssl_certfile=f"{folder}/tls.crt",
        ssl_keyfile=f"{folder}/tls.key",
        access_log=False,
        timeout_keep_alive=120,
    )
