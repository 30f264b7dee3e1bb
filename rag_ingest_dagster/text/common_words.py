"""Tells an ordinary word that opens a sentence from a name, in a text too short to show it in lower case."""

import re

from rag_ingest_dagster.text.profiles.name_words import OPENERS

_COMMON = OPENERS | frozenset(
    """
    monday tuesday wednesday thursday friday saturday sunday january february march april may june july august
    september october november december mon tue wed thu fri sat sun jan feb mar apr jun jul aug sep sept oct nov dec
    am pm ok okay fyi asap btw lol omg tbd todo eod imo lgtm ps re hi hello hey bye cheers dear sorry sure yeah yep yup
    nope wow oops hmm haha aw aww congrats congratulations welcome great nice cool awesome fine right true glad happy
    best better bad big new old next last first second third other another both either neither many much more most few
    several such same only very too quite rather almost always often sometimes again already anyway instead otherwise
    else thus therefore since until unless whether whatever during about above below across against along among around
    between into over under up down out off through upon via per within like despite plus three four five six seven
    eight nine ten anyone anybody anything someone somebody something everybody everything none will shall might must
    be been being got get go gone went make made take took keep put set use try see saw say tell ask give add run check
    send sent need want think know hope feel seems sounds looks love wait stop start done found left told heard kept
    read write call help update fix test build deploy release review merge ship open close move change bring find meet
    work born reminder question answer warning error status summary example step time morning afternoon evening night
    tonight week month year day people team folks guys everyone project life things lunch coffee meeting heads quick
    really highly pretty gonna wanna gotta guess wish whoa woah yay nah phew ugh oof perfect super lots stuff long ever
    whenever wherever doing going talk log ticket invoice issue bug page link file draft plan
    ping email mail text message dm cc contact phone invite thank remind notify inform assign loop tag
    nudge poke chase consult follow join visit pay show teach hire warn approve include remove cancel book schedule
    install restart upgrade reboot enable disable delete
    llama llame pregunta pregunte avisa avise escribe escriba contacta contacte invita dile pide habla consulta
    hola gracias buenos buenas bueno buena vale claro listo perfecto genial oye ojo perdón favor saludos bien mal muy
    más menos mucho muchos muchas poco otro otra otros otras cada algo alguien algún alguna algunos ningún ninguna
    siempre nunca tampoco solo sólo quizá quizás tal casi según sobre entre durante tras hacia contra ante donde cuál
    cuáles cuánto cuántos cuántas quien me te nos les he ha han hemos son soy somos está están estoy estamos será tengo
    tiene tienen tenemos voy va vamos van puedo puede puedes podemos creo necesito quiero hace hecho falta queda mira
    recuerda aviso nota equipo proyecto reunión dos tres primero lunes martes miércoles jueves viernes sábado domingo
    привіт вітаю дякую добре добрий доброго гаразд чудово супер звісно звичайно будь вибачте перепрошую увага готово
    треба потрібно можна варто слід немає нема буде будуть маємо маю має мають можу можеш хочу думаю здається схоже
    мене мені нас нам вас вам йому їй їм наша наше наші ваш ваша моє мої цього цю цьому який яка яке які скільки звідки
    хтось щось кожен кожна інший інша інші новий нова нове нові перший перша два дві три також теж отже тобто адже хоча
    через між біля щодо серед протягом дуже майже знову завжди ніколи зазвичай спочатку наразі досі зранку ввечері
    питання відповідь нагадую нагадування зустріч нарада звіт реліз команда колеги друзі проєкт проект компанія ок
    понеділок вівторок середа четвер п'ятниця субота неділя запитай спитай скажи напиши передай подивись глянь
    подзвони зателефонуй попроси нагадай надішли відправ додай поклич запроси повідом покажи віддай подякуй дай
    """.split()  # noqa: SIM905
)
_ENDING = re.compile(
    r"""
      .{3}(?:ing|ed|tion|sion|ment|ness|ful|ous|able|ible|ally|ely|tly|sly|ity|ies|ers|ts)$ | '(?:ll|ve|re|d|m|t)$
    | .{2}(?:ción|ciones|mente|ando|iendo|amos|emos|imos|aron|ieron|ado|ados|ido|idos|dad|é|ó)$
    | .{2}(?:[аяиіу]ти|ться|[вт]ся|л[аои]с[яь]|[єеиі]мо|[йиіеє]те|ть|[аую]є|[аую]ю|ння|[ае]но|[аи]л[ио]|ував|ла|ив)$
    """,
    re.VERBOSE,
)
# Fewer than those above: Sterling Archer and Mercado Libre open with nouns.
_VERB_ENDING = re.compile(
    r".{2}(?:[йиіеє]те|[бвдзмнрстч]ьте|[бвжмпрчш]те|іть|[йєеиі]мо|[аиія]ти|ться|(?:те|ть|мо)с[яь]|ував|увал[аи])$"
)
_NAMES_WITH_SUCH_ENDINGS = frozenset(
    """
    alfred ahmed mohamed mohammed jared mildred irving sterling beijing clement sally josé rené andré fernando armando
    orlando rolando ramos delgado alvarado colorado soledad trinidad алла людмила камила данила павла михайла кирила
    """.split()  # noqa: SIM905
)
_OBJECTS = frozenset(
    """
    a an the it me us him them you your my our their this these those up out
    el los las un una unos unas mi tu su sus este esta esto eso мені нам це цей цю його її їх будь
    """.split()  # noqa: SIM905
)


def is_common(word: str) -> bool:
    return len(word) == 1 or word.lower() in _COMMON


def looks_common(word: str) -> bool:
    """By its ending, which is that of a verb, an adverb or an abstract noun."""
    return word[1:].islower() and word.lower() not in _NAMES_WITH_SUCH_ENDINGS and bool(_ENDING.search(word.lower()))


def looks_like_a_verb(word: str) -> bool:
    """Sure enough to part it from a name that follows: Напишіть Оксані."""
    return bool(_VERB_ENDING.search(word.lower()))


def opens_an_object(word: str) -> bool:
    return word in _OBJECTS
