"""browse.py DIR PAGE: serves DIR, opens PAGE in Chromium, and prints as JSON what that shows and links to."""

import functools
import html
import http.server
import os
import subprocess
import sys
import tempfile
import threading
import urllib.parse
from pathlib import Path

# Links to other hosts are not followed.
VISITOR = """<pre></pre><script>
function visit(page) {
  const links = [...page.links].map(link => {
    const seen = {label: link.textContent, address: link.href, is_visible: link.checkVisibility()};
    if (link.origin != location.origin) return seen;
    const request = new XMLHttpRequest();
    request.open("GET", link.href, false);
    request.send();
    return {...seen, status: request.status, body: request.responseText};
  });
  const shown = page.body.innerText;
  page.querySelectorAll("details:not([open]) > summary").forEach(it => it.click());
  document.querySelector("pre").textContent = JSON.stringify({links, shown, unfolded: page.body.innerText});
}
</script><iframe src="PAGE" width="1000" onload="visit(this.contentDocument)"></iframe>"""
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --no-proxy-server --dump-dom"""
ONLY_THE_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


def main(site: str, page: str) -> None:
    Path(site, "visitor.html").write_text(VISITOR.replace("PAGE", urllib.parse.quote(page)))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, tempfile.TemporaryDirectory() as profile:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = [*FLAGS.split(), f"--user-data-dir={profile}", ONLY_THE_LOOPBACK]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        address = f"http://127.0.0.1:{server.server_port}/visitor.html"
        shown = subprocess.run(["chromium", *flags, address], check=True, stdout=subprocess.PIPE, text=True).stdout
        server.shutdown()
    print(html.unescape(shown.split("<pre>")[1].split("</pre>")[0]))


main(*sys.argv[1:])
