"""Texts that show a model's typical activations, and others on which its graph then has to agree with it."""

CALIBRATION = (
    "Volunteers meet at the north gate on Saturday at 9:30. Bring gloves, a hat and something to drink; tools are "
    "provided. If it rains, we move to the barn and sort seed instead.",
    "## Installing\n\nRun `make install`, then set `PORT=8080` in the file [.env](./.env) (see step 3).",
    "La asamblea aprobó el presupuesto del próximo año, aunque varios socios pidieron más detalles.",
    "Щоб додати нового учасника, відкрийте налаштування команди та натисніть «Запросити».",
    "Le colis n'est toujours pas arrivé : pouvez-vous vérifier l'adresse ?",
    "明日の会議は午後三時からです。",
    "for (let i = 0; i < items.length; i++) { console.log(items[i].name); }",
    "thanks!",
)

_SENTENCES = (
    "The cold store keeps late apples at two degrees until the buyers collect them in March.",
    "Can someone restart the staging server? It has been returning 502 since lunch.",
    "El riego por goteo reduce el consumo de agua, pero hay que limpiar los filtros cada semana.",
    "¿A qué hora empieza mañana la reunión con los proveedores?",
    "Після заморозків ми перевірили сад: груші вціліли, а абрикоси втратили майже весь цвіт.",
    "Надішліть, будь ласка, рахунок до п’ятниці.",
    "Die Lieferung verzögert sich, weil die Brücke über den Fluss gesperrt ist.",
    "仓库将在下周一重新开放，请提前预约。",
    "def total(rows):\n    return sum(row.price * row.count for row in rows)",
    "| Variety | Crates | Price |\n| Gala | 120 | 14.50 |\n| Fuji | 85 | 16.00 |",
    "ok 👍",
    "  Invoice #2291,   due 2026-04-30: https://example.org/pay?id=2291\n",
)

PROBES = (*_SENTENCES, " ".join(_SENTENCES[:6]), "\n\n".join(_SENTENCES * 3))

QUESTIONS = ("How cold are the apples kept?", "Що сталося з абрикосами?", "¿Cuándo vence la factura?")
"""For a reranker. Each is answered by some of the probes."""
