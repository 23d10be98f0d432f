"""Reading the dashboard's pages over HTTP."""

import subprocess
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import requests

_VOID = {"br", "img", "input", "link", "meta"}


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, dict(attrs))
        if tag in _VOID:
            self.tree.end(tag)

    def handle_endtag(self, tag):
        self.tree.end(tag)

    def handle_data(self, data):
        self.tree.data(data)


def exact(element):
    return "".join(element.itertext())


def words(element):
    return " ".join(exact(element).split())


def as_bash_reads(command):
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {command}"], text=True)
    return printed.split("\n")


class Page:
    """`commands` are those in sight, and `folded` those that take a click."""

    def __init__(self, reply):
        self.status, self.html = reply.status_code, reply.text
        parser = _Parser()
        parser.feed(self.html)
        self.root = parser.tree.close()
        self.text = words(self.root.find(".//main"))
        self.heading = exact(self.root.find(".//h1"))
        closed = (each for each in self.root.iter("details") if "open" not in each.attrib)
        folded = [field for each in closed for field in each.iter("input")]
        fields = self.root.iterfind(".//div[@class='command']//input")
        self.commands = [each.get("value") for each in fields if each not in folded]
        self.folded = [each.get("value") for each in folded]
        self.links = {words(each): each.get("href") for each in self.root.iter("a")}

    def command(self, *parts):
        """The first that holds each of `parts`."""
        return next(at for at in self.commands + self.folded if all(part in at for part in parts))

    def rows(self, table=None):
        path = f".//table[@aria-labelledby='{table}']" if table else ".//table"
        return [[words(cell) for cell in row] for row in self.root.iterfind(f"{path}/tbody/tr")]

    @property
    def ids(self):
        return [exact(each) for each in self.root.iterfind(".//tbody/tr/th/a")]

    @property
    def reasons(self):
        return {id: row[1] for id, row in zip(self.ids, self.rows(), strict=True)}


class Site:
    def __init__(self, url):
        self.url = url

    def request(self, path, method="GET", **options):
        with requests.Session() as http:
            http.trust_env = False
            return http.request(method, self.url + path, **options)

    def get(self, path="/", headers=None, **query):
        return Page(self.request(path, params=query, headers=headers))

    def session(self, id="s"):
        return self.get("/session", id=id)
