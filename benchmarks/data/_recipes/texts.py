"""Texts. X is their embedding, for which a model is downloaded from Hugging Face."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from .shared import codes, sample

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def embedded(texts, labels):
    from sklearn_rep import Pretrained

    texts = np.array(list(texts))
    X = normalize(Pretrained(MODEL, verbose=False).fit_transform(texts))
    return {"X": X.astype(np.float16), "y": codes(labels), "text": texts}


def banking77(origin):
    table = pd.read_csv(origin.open("banking_data/test.csv"))
    return embedded(table.text, table.category)


def agnews(origin):
    """720 test items of each topic, cut to 200 characters.

    The measured copy is another draw, whose seed is not known.
    """
    file = origin.open("data/ag_news_csv/test.csv")
    table = pd.read_csv(file, names=["topic", "title", "body"])
    table = table.groupby("topic").sample(720, random_state=0).sort_index()
    return embedded((table.title + ". " + table.body).str[:200], table.topic)


def tweet89(origin):
    lines = origin.read("data/tweet-original-order.txt").decode().splitlines()
    topics, texts = zip(*(line.split("\t") for line in lines), strict=True)
    return embedded(texts, np.array(topics, int))


def trec_questions(origin):
    """2,400 questions, not embedded. A line is "CLASS:subclass question"."""
    lines = origin.read("data/train_5500.label").decode("latin-1").splitlines()
    rows = [lines[i].split(" ", 1) for i in sample(len(lines), 2400)]
    y = codes([label.partition(":")[0] for label, _ in rows])
    return {"y": y, "text": np.array([question for _, question in rows])}
