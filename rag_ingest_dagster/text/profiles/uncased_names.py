"""Names in scripts without capitals, known by a title or a verb of speech beside them."""

import re
from collections import Counter

_HAN = "\u4e00-\u9fff"
_KATAKANA = "\u30a1-\u30fc"
_HANGUL = "\uac00-\ud7a3"
_ARABIC = "\u0621-\u0652"
_HEBREW = "\u05d0-\u05ea"
_DEVANAGARI = "\u0900-\u0963"

_CUED = re.compile(
    "|".join(
        (
            rf"(?<![{_HAN}])([{_HAN}]{{2,3}}?)(?:笑道|说|說|问|問|道(?=[：:])|先生|小姐|さん|くん|ちゃん|様)",
            rf"(?<![{_KATAKANA}])([{_KATAKANA}]{{2,16}})(?:さん|くん|ちゃん|様|先生|は言|が言)",
            rf"(?<![{_HANGUL}])([{_HANGUL}]{{2,4}}) (?:씨|님|선생)",
            rf"(?<![{_ARABIC}])و?(?:قالت?|سألت?|السيدة?|الشيخ|الدكتور) (?!ال)([{_ARABIC}]{{3,16}})",
            rf"(?<![{_HEBREW}])(?:אמרה?|שאלה?|מר|גברת) ([{_HEBREW}]{{3,16}})",
            rf"(?:श्री|श्रीमती) ([{_DEVANAGARI}]{{2,16}})",
            rf"(?<![{_DEVANAGARI}])([{_DEVANAGARI}]{{2,16}}) (?:ने|जी)(?![{_DEVANAGARI}])",
        )
    )
)
_PRONOUN = re.compile("[他她我你们們这這那的地是不也就又便来來所]|^(?:إنه|إنها|أنا|لها|لهم|הוא|היא|उस|मैं|हम|आप|तुम)$")
_MIN_CUES = 2
_MAX_CANDIDATES = 60


def uncased_names(texts: list[str]) -> Counter[str]:
    texts = [text for text in texts if not text.isascii()]
    cues = Counter(match[match.lastindex or 0] for text in texts for match in _CUED.finditer(text))
    likely = [name for name, count in cues.most_common() if count >= _MIN_CUES and not _PRONOUN.search(name)]
    return Counter({name: sum(text.count(name) for text in texts) for name in likely[:_MAX_CANDIDATES]})
