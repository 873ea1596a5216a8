"""A run whose records try to be markup, and a reader for the page that shows it."""

from html.parser import HTMLParser

from support.lab import STATE, event

MARKUP = "</td><script>document.title='owned'</script><img src=x onerror=alert(1)>"
SECRET = "4111-1111"


def hostile_run(lab):
    lab.send(event(MARKUP, 1, f"{MARKUP}\u202e", card=SECRET), "{not json")
    lab.write(
        "state", {"event_id": "old", "k": MARKUP, "v": 1, "status": "OLD", "card": "4222-2222"}
    )
    schema = {
        "event_id": "string",
        "k": "string",
        "v": "long",
        "status": "string",
        "card": "string",
    }
    return lab.job({"schema": schema, "mask": "card"}, state=STATE).run("earliest")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data
