"""Words that stand near names without being one, in English, Spanish and Ukrainian."""


def _words(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


PARTICLES = _words("of de del la las los da das do dos di du van von der den bin ibn al де да ван фон")
"""Lower-case words inside a name, as in Juana de la Cruz."""

ABBREVIATIONS = _words("mr mrs ms dr prof sr sra srta dra")
TITLES = ABBREVIATIONS | _words("miss sir madam señor señora señorita don doña пан пані пана пане паном панна")

OPENERS = _words(
    """
    the an he she it we you they his her its our your their my me him them this that these those there here and but or
    so yet for nor if when while then now as at by in on of to from with without after before because although though
    however meanwhile suddenly perhaps maybe yes no not oh ah well what who whom whose which why where how all some any
    each every one two nobody nothing everyone someone do does did is are was were have has had can could would should
    let please later soon still today yesterday tomorrow once finally also even just never thank thanks good come look
    don't didn't can't won't isn't you're we're they're we'll you'll chapter part page note see
    el la los las un una unos unas él ella ellos ellas yo tú usted nosotros su sus mi mis tu este esta estos estas ese
    esa eso esto aquel aquella pero ni si sí cuando mientras entonces luego después antes ahora ayer hoy mañana en de
    del al con sin por para porque aunque como cómo qué que quién dónde cuándo todo todos nada nadie se le lo es era
    fue hay había así ya también además pues aquí allí desde hasta capítulo
    він вона воно вони ми ви ти його її їх їхній мій моя наш це цей ця ці той та те ті але або чи якщо коли поки тоді
    потім тепер зараз учора вчора сьогодні завтра на до за по від із зі під над про для без при після перед бо тому
    що щоб як хто де куди чому так ні не ну ой ось от тут там усі всі усе все ніхто нічого раптом однак проте може
    навіть тільки лише вже ще був була було були нарешті розділ
    """
)
"""Capitalized because they open a sentence, in texts too short to show them in lower case."""
