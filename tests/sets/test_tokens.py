import pytest

from kmeanspp.algorithms.tokens import splitter, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("RT @ann_1: The #BostonMarathon is over!!", "bostonmarathon"),
        ("Fish &amp; chips &lt;3 caf&eacute;", "fish chips 3 café"),
        ("news http://t.co/a?b=1 www.site.org/x bit.ly/2x pic.twitter.com/Z HTTPS://A.B http\u2026", "news"),
        ("Straße \uff21\uff22 cafe\u0301 \ufb01sh", "strasse ab café fish"),
        ("Don't panic, it\u2019s Ann's; we'll live", "panic ann live"),
        ("mail ann@example.org", "mail ann example org"),
        ("cats,dogs--mice/rats_bats", "cats dogs mice rats bats"),
        ("soft\u00adhyphen zero\u200bwidth", "softhyphen zero width"),
        ("love\u2764\ufe0fit", "love \u2764"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("北京大学", "北京 京大 大学"),
        ("東京へ行く。iPhone", "iphone 東京 京へ へ行 行く"),
        ("@ann今天 http://t.cn/x下雨(图) 3月", "今天 下雨"),
        ("猫", "猫"),
        ("", ""),
        (" ... \u00af\\_ \ufffd \t the", ""),
    ],
)
def test_default_tokens(text, expected):
    assert words(text) == expected.split()


def test_other_tokenizers_change_nothing():
    assert splitter("whitespace")("The  #cat, the") == ["The", "#cat,", "the"]
    assert splitter(lambda text: text.split(";"))("a b;c") == ["a b", "c"]


def test_an_unknown_tokenizer_is_refused():
    with pytest.raises(ValueError, match="tokenizer must be"):
        splitter("words")
