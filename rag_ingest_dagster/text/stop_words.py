"""Words that shape a question and say nothing of its subject, in English, Spanish and Ukrainian.

They are rare in what people state, so BM25 would take them for telling, and rank other questions above the answer.
"""

_ENGLISH = """
a about an and any are as at be been by could did do does for from had has have he her his how i if in into is it its
me my of on or our s she should that the their them there these they this those to was we were what when where which
who whom whose why will with would you your
"""
_SPANISH = """
al como con cual cuales cuando cuál cuáles cuándo cuánta cuántas cuánto cuántos cómo de del donde dónde el en es esta
este está están fue fueron ha han hay la las le lo los para por que quien quién quiénes qué se su sus un una y
"""
_UKRAINIAN = """
а був була були було в від де для до з за зі й коли кого кому ми на по про скільки та у хто це чи чим чого чому що як
яка яке який яким яких якого якому якої яку які є і із
"""
STOP_WORDS = frozenset(f"{_ENGLISH} {_SPANISH} {_UKRAINIAN}".split())


def is_stop_word(word: str) -> bool:
    """In capitals it is a name: IT, WHO."""
    return word.lower() in STOP_WORDS and not (len(word) > 1 and word.isupper())
