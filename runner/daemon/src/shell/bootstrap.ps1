# Runs a script so that it ends as it would in bash: with the status of its last command, and a report of its folder.
param($__script, $__folderReport)

$global:__folderReport = $__folderReport
$ProgressPreference = 'SilentlyContinue'
if ($PSStyle) { $PSStyle.OutputRendering = 'PlainText' }

# PowerShell forgets whether a script's last command failed, so a last line records that. A script that does not
# parse is left alone, or the error would quote that line.
$__errors = $null
$__tree = [Management.Automation.Language.Parser]::ParseFile($__script, [ref] $null, [ref] $__errors)
if (-not $__errors -and $__tree.EndBlock.Unnamed) {
    [IO.File]::AppendAllText($__script, "`n`n" + '$global:__lastSucceeded = $?')
}

# Left to itself, PowerShell cuts a table at 80 columns, and loses one that it is still laying out when the script ends.
$global:__screen = { Out-String -Stream -Width 4096 | Out-Host }.GetSteppablePipeline()
$__screen.Begin($true)

# Not a `finally`, within which an error such as an unknown command would end the whole script.
$null = Register-EngineEvent PowerShell.Exiting -SupportEvent -Action {
    [IO.File]::WriteAllText($__folderReport, $ExecutionContext.SessionState.Path.CurrentFileSystemLocation.ProviderPath)
    $__screen.End()
}

. $__script | & { process { $__screen.Process($_) } }
$__succeeded = $?
# The script may have turned it on, and the variables below may never have been set.
Set-StrictMode -Off
$__succeeded = $__succeeded -and $global:__lastSucceeded -ne $false
if ($__succeeded) { exit 0 } elseif ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 }
