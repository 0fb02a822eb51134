// A web app for the tests of previews. Arguments: the port and the address.
const { createHash } = require("node:crypto");

const streams = new Set();

const server = require("node:http").createServer((request, response) => {
  const { method, url, headers } = request;
  if (url === "/events") {
    response.writeHead(200, { "content-type": "text/event-stream" }).write("data: hello\n\n");
    streams.add(response.on("close", () => streams.delete(response)));
  } else if (url === "/push") {
    streams.forEach((stream) => stream.write("data: pushed\n\n"));
    response.end();
  } else if (url === "/streams") {
    response.end(String(streams.size));
  } else if (url === "/echo") {
    request.pipe(response);
  } else if (url === "/redirect") {
    response.writeHead(302, {
      location: `http://${headers.host}/next?a=b`,
      "set-cookie": ["a=1; Domain=example.test; HttpOnly", "b=2"],
      "strict-transport-security": "max-age=1",
      "x-accel-redirect": "/internal",
      connection: "x-private",
      "x-private": "1",
    }).end();
  } else if (url === "/long-head") {
    response.writeHead(200, { "x-long": "x".repeat(200_000) }).end();
  } else if (url === "/unasked-switch") {
    request.socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
  } else if (url === "/no-length") {
    request.socket.write("HTTP/1.0 200 OK\r\n\r\nthe start");
  } else {
    response.end(JSON.stringify({ method, url, headers }));
  }
});

// Echoes short messages, and like dev servers only for its own pages.
server.on("upgrade", ({ headers }, socket) => {
  socket.on("error", () => {});
  if (headers.origin !== `http://${headers.host}`) {
    return socket.end("HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n");
  }
  const key = `${headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
  socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n");
  socket.write(`Sec-WebSocket-Accept: ${createHash("sha1").update(key).digest("base64")}\r\n\r\n`);
  socket.on("data", (frame) => {
    const text = frame.subarray(6).map((byte, index) => byte ^ frame[2 + (index % 4)]);
    socket.write(Buffer.concat([Buffer.from([frame[0], text.length]), text]));
  });
});

server.listen(Number(process.argv[2]), process.argv[3]);
