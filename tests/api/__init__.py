"""The public names and signatures, held to ``pin.txt``. ``python -m tests.api`` rewrites it.

Each line of the pin is a name, and after a colon what is promised about it:

    chainerlite.Chain: class(**links)
    chainerlite.Chain < chainerlite.Link              it is a subclass, with that one's members
    chainerlite.Chain.add_link: method(name, link)
    chainerlite.link.Chain: see chainerlite.Chain     one object under two names
    $ chainerlite plot --out: takes 1, default 'runs.png'
"""
