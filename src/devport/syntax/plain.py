"""A manifest's text, which is no Python and so need not be UTF-8."""

from devport.files.manifests import decoded, encoding_of
from devport.syntax.source import Source


class PlainText(Source):
    """This is the source of a file that is not Python."""

    def _decode(self) -> bytes:
        self._encoding = encoding_of(self.data)
        return decoded(self.data).encode()
