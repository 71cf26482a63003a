"""How long would my fine-tune take, and does it fit?"""

from typing import get_args

import streamlit as st

from macbench_aggregator.pages import address, widgets
from macbench_aggregator.service import Service
from macbench_aggregator.views import estimate
from macbench_aggregator.views.estimate import Estimate, Question
from macbench_shared.catalogue.case import MAX_BATCH_SIZE, MAX_SEQUENCE_LENGTH
from macbench_shared.catalogue.language import CONFIGS, LanguagePrecision
from macbench_shared.errors import UserError

OWN, USUAL = "my own", "usual"


def show(service: Service) -> None:
    st.title("How long would my fine-tune take?", anchor=False)
    question = _question()
    config = None
    if question.model == OWN:
        config = st.query_params.get("config", "")
        st.text_area("Its config.json", height=160, width=520, **address.tied("config", config))
        # Leaving the box applies it. On a phone, this gives a thumb somewhere to go.
        st.button("Use this model")
        if not config.strip():
            st.info("Paste the config.json from the model's page on Hugging Face.")
            return
    try:
        wanted = question.finetune(config)
        rows = estimate.estimates(service.medians, question, wanted)
    except UserError as error:
        widgets.say(str(error), style="notice")
        return
    widgets.say(*estimate.needs(wanted))
    st.caption(estimate.CAVEAT)
    if rows[0].hardware:
        widgets.table(Estimate, rows, "estimate")
    else:
        st.info(rows[0].note)


def _question() -> Question:
    usual = Question()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        model = widgets.choose("Model", "model", [*CONFIGS, OWN], usual.model, width=160)
        training = widgets.choose("Training", "training", ["lora", "full"], width=110)
        given = st.query_params.get("tokens", usual.tokens)[:30]
        st.text_input("Tokens, all epochs", width=140, **address.tied("tokens", given))
        # The leaderboard's own batch and length filters follow a visitor, so these have other keys.
        batch_size = widgets.number("Batch", "batch", usual.batch_size, most=MAX_BATCH_SIZE)
        length = widgets.number(
            "Sequence length", "length", usual.sequence_length, 2, MAX_SEQUENCE_LENGTH
        )
        precisions = [USUAL, *get_args(LanguagePrecision)]
        precision = widgets.choose("Precision", "precision", precisions, width=130)
    return Question.model_validate(
        {
            "model": model,
            "training": training,
            "tokens": given,
            "batch_size": batch_size,
            "sequence_length": length,
            "precision": None if precision == USUAL else precision,
        }
    )
