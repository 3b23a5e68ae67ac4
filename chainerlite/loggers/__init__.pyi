from ._complete import CompleteLogger as CompleteLogger
from ._text import TextLogger as TextLogger
