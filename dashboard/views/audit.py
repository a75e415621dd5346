"""What `dfr audit` found, with the photos, where a curator decides."""

import shlex
from typing import Any

import pandas as pd
import streamlit as st
from dfr_dashboard import parts, runs, url

import dfr
from dfr.curation import review
from dfr.curation.folder import RUN_AUDIT, is_audit, save_decision
from dfr.errors import DfrError
from dfr.plot import cards
from dfr.verbs.explore import Explorer

_CARDS, _CARD_WIDTH = 9, 420
_PARTNERS = {
    "shared_photos": "In the other set",
    "shared_people": "In the other set",
    "duplicates": "The original",
    "strangers": "Likest under that name",
}


def show(run: Explorer) -> None:
    folder = f"{run.folder}/{RUN_AUDIT}"
    if not is_audit(folder):
        command = shlex.join(["dfr", "audit", run.folder, "--out", folder])
        raise DfrError(f"This run has no finished audit. Make one: {command}")
    audit = dfr.open_audit(folder)
    lists, decided = review.findings_to_review(audit), review.present_decisions(folder, run.store)
    parts.notices(filter(None, [st.session_state.pop("refusal", ""), *audit.notes]))
    _next_step(run, folder, decided)
    if not lists:
        return parts.words("The audit found nothing to decide.")
    name = url.choice(
        "Findings",
        "findings",
        list(lists),
        resets=["page"],
        width=360,
        format_func=lambda name: f"{review.TITLES[name]} ({len(lists[name]):,})",
    )
    other = runs.watched(dfr.explore(audit.against)) if name.startswith("shared") else run
    with parts.paged(lists[name], _CARDS) as shown, st.container(horizontal=True, gap="xsmall"):
        for finding in shown.to_dict("records"):
            key = f"card-{_finding_id(finding)}"
            with st.container(border=True, width=_CARD_WIDTH, gap="xsmall", key=key):
                _card(run, other, name, finding, decided)
    return parts.download_table("CSV", name, lambda: getattr(audit, name))


def _finding_id(finding: dict[str, Any]) -> str:
    """One image may stand for its person in one finding, and for itself in another."""
    return f"{finding['image']}" + "-person" * bool(finding.get("whole_person"))


def _next_step(run: Explorer, folder: str, decided: pd.DataFrame) -> None:
    drops, names = ((decided["decision"] == each).sum() for each in ("drop", "relabel"))
    parts.answer(
        f"{drops:,} to drop and {names:,} to relabel. Each click is saved in decisions.csv.",
        ["No photo is changed. When you have decided, this writes the training set:"],
    )
    command = ["dfr", "export", "crops", run.folder, "--decisions", folder, "--out", "training"]
    st.code(shlex.join(command), language=None, wrap_lines=True)


def _card(run: Explorer, other: Explorer, name: str, finding: dict[str, Any], decided: pd.DataFrame) -> None:
    heading, evidence = review.describe(name, finding)
    row, partner = finding["image"], finding.get("other_image")
    pictures = [run.card(row, "This image", [review.file_size(run.store, row)])]
    if partner is not None:
        title = _PARTNERS.get(name, "Most like")
        pictures.append(other.card(partner, title, [review.file_size(other.store, partner)]))
    rows = review.rows_of(run.store, finding, decided)
    now = review.standing(rows, decided)
    counted = (
        f"{words} ({number:,})" if finding.get("whole_person") else words for words, number in now.items()
    )
    scope = "Decision for the images under this name" if finding.get("whole_person") else "Decision"
    why = f" ({reason})" if (reason := review.other_reason(finding, decided)) else ""
    st.html(
        cards.paragraph(heading, bold=True)
        + cards.paragraph(evidence)
        + cards.row(pictures)
        + cards.paragraph(f"{scope}: {', '.join(counted)}{why}", bold=True)
    )

    def save(*changes: review.Change, field: str = "") -> None:
        try:
            for images, decision, given in changes:
                subject = st.session_state[field] if field else given
                save_decision(
                    f"{run.folder}/{RUN_AUDIT}", run.store, images, decision, subject, finding["reason"]
                )
        except (DfrError, OSError) as error:
            st.session_state["refusal"] = f"That click was not saved. {error}"

    def kind(decision: str) -> Any:
        return "primary" if all(words.startswith(decision) for words in now) else "secondary"

    key = f"{name}-{run.photo_id(row)}-{_finding_id(finding)}"
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
        for decision in ("keep", "drop"):
            st.button(
                decision.capitalize(),
                f"{decision}-{key}",
                on_click=save,
                args=[(rows, decision, "")],
                type=kind(decision),
            )
        with st.popover("Relabel", type=kind("relabel")), st.form(f"form-{key}", border=False):
            st.text_input("New subject", finding.get("suggestion", ""), key=(field := f"subject-{key}"))
            st.form_submit_button(
                "Save", on_click=save, args=[(rows, "relabel", "")], kwargs={"field": field}
            )
        if name == "duplicates" and (swap := review.swapped(run.store, finding, decided)):
            st.button("Swap", f"swap-{key}", "Keep this image, and drop the original", save, swap)
        if partner is not None and other is run:
            parts.link("Compare", "pair", probe=row, reference=partner)
