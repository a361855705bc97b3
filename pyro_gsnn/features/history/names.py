"""Features in the user's words."""

from pyro_gsnn.features.history.specs import DAY, HOUR, LABELS, FeatureSpec, Path, Step, Value, Window


def span_name(span: int) -> str:
    """Such as "28 days" or "2.25 hours", of a span in microseconds."""
    units = (("day", DAY), ("hour", HOUR), ("minute", HOUR // 60), ("second", HOUR // 3600))
    unit, size = next((pair for pair in units if span >= pair[1]), units[-1])
    return unit if span == size else f"{span / size:.4g} {unit}s"


def _step_name(step: Step) -> str:
    if step.way == "parent":
        return f"{step.parent} ({step.link})"
    name = "earlier labels" if step.child == LABELS else step.child
    if step.is_one_of_several:
        name = f"{name} (by {step.link})"
    if step.way == "latest":
        return f"latest {name}" if step.latest == 1 else f"latest {step.latest} {name}"
    return name


def path_name(path: Path) -> str:
    """Such as "orders", or "products (product_id) of its orders"."""
    names = [_step_name(step) for step in reversed(path.steps)]
    if len(names) > 1:
        names[-1] = f"its {names[-1]}"
    return " of ".join(names) or path.start


def rows_name(path: Path, window: Window) -> str:
    """Such as "orders in the last 28 days"."""
    rows, about = path_name(path), "about " if window.fades else ""
    if window.lag:
        return f"{rows} in the same {span_name(window.span)}, {span_name(window.lag)} earlier"
    if window.span:
        return f"{rows} in {about}the last {span_name(window.span)}"
    if window.rows:
        return f"the last of the {rows}" if window.rows == 1 else f"{about}the last {window.rows} {rows}"
    return f"{rows} so far" if path.joins else rows


def value_name(value: Value) -> str:
    """Such as "amount", or "status = paid"."""
    forms = {
        "number": "{column}",
        "missing": "no {column}",
        "date": "days since {column}",
        "length": "length of {column}",
        "word": '"{detail}" in {column}',
        "calendar": "{detail}",
    }
    return forms.get(value.reading, "{column} = {detail}").format(column=value.column, detail=value.detail)


def feature_name(spec: FeatureSpec) -> str:
    """Such as "mean amount of orders in the last 28 days"."""
    rows = rows_name(spec.path, spec.window)
    if spec.value is None:
        if spec.reduction != "age":
            return f"{'number of' if spec.reduction == 'count' else 'trend in'} {rows}"
        return f"days since {'the first of ' if spec.path.joins and spec.window.rows != 1 else ''}{rows}"
    value = value_name(spec.value)
    if not spec.path.joins:
        return value if spec.is_own else f"{value} of {rows}"
    if spec.reduction == "age":
        return f"days since the last of the {path_name(spec.path)} with {value}"
    if spec.value.is_flag:
        lead = {"sum": "number of", "mean": "share of", "trend": "trend in the share of"}[spec.reduction]
        return f"{lead} {rows} with {value}"
    lead = {"sum": "total", "mean": "mean", "trend": "trend in"}[spec.reduction]
    return f"{lead} {value} of {rows}"
